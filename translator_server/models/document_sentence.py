"""One sentence of a document: what the model is asked, and what is made of its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.formats.bundle import Bundle
from translator_server.messages import WarningCode
from translator_server.models.sentences import Task, framed, room, unframed
from translator_server.models.word_align import word_alignment
from translator_server.text import checks
from translator_server.text.alignment import Weights, Words, attended, guessed
from translator_server.text.languages import base_language
from translator_server.text.masking import Masked, Style, mask
from translator_server.text.placing import restore
from translator_server.text.prose import Prose, Span

_UNKNOWN_TOKENS = ("<unk>", "[UNK]")
_FIRST_STYLE = Style()
_RETRY_STYLES = (Style(hints=False, full_stop=True), Style("__{}__", hints=False))
_SHORT_PHRASE = 60


@dataclass(frozen=True, slots=True)
class Attempt:
    masked: Masked
    tokens: Sequence[str]
    sentence: Sentence
    # Set where this translates only the words between two tags, to find them in the whole.
    phrase: Span | None = None


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    # Before tags and atoms were put back.
    output: str
    score: float
    faults: tuple[WarningCode, ...]
    source_tokens: int
    target_tokens: int
    alignment: tuple[str, str]
    hypothesis: Hypothesis
    # Its tags were placed with no attention to go by.
    guessed: bool

    @property
    def needs_repair(self) -> bool:
        return bool(self.faults) or self.guessed


class Job:
    def __init__(self, sentence: Prose, task: Task, bundle: Bundle, is_first: bool) -> None:
        self.sentence, self._task, self._bundle = sentence, task, bundle
        self._forced = self._prefix() if is_first and task.options.tgt_prefix else ()
        masked = mask(sentence, _FIRST_STYLE)
        self.first = self._attempt(masked, attention=masked.has_tags)

    def drafts(
        self,
        attempt: Attempt,
        hypotheses: Sequence[Hypothesis],
        phrases: Sequence[tuple[Span, str]] = (),
    ) -> list[Draft]:
        return [self._draft(attempt, hypothesis, phrases) for hypothesis in hypotheses]

    def retries(self, draft: Draft) -> list[Attempt]:
        """Other ways to ask, for a draft with a fault that they may not have."""
        first, attempts = self.first.masked, []
        if "unknown_token" in draft.faults and not self._task.options.ban_unk_token:
            attempts.append(self._attempt(first, first.has_tags, ban_unknown=True))
        if not {"placeholder_moved", "repetition", "untranslated"}.isdisjoint(draft.faults):
            others = {m.text: m for m in (mask(self.sentence, style) for style in _RETRY_STYLES)}
            others.pop(first.text, None)
            attempts += (self._attempt(masked, bool(masked.marks)) for masked in others.values())
        for start, end in first.phrases() if draft.guessed else ():
            phrase = first.text[start:end].strip()
            if 0 < len(phrase) <= _SHORT_PHRASE and any(map(str.isalpha, phrase)):
                attempts.append(self._attempt(Masked(phrase), False, phrase=(start, end)))
        limit = room(self._bundle, self._task.frame)
        return [attempt for attempt in attempts if len(attempt.tokens) <= limit]

    def repaired(
        self, drafts: Sequence[Draft], answers: Sequence[tuple[Attempt, Sequence[Hypothesis]]]
    ) -> Sequence[Draft]:
        """The n-best list whose best has the fewest faults; among equals, the earliest."""
        phrases = [
            (attempt.phrase, self._decoded(unframed(hypotheses[0], self._task.frame).tokens))
            for attempt, hypotheses in answers
            if attempt.phrase
        ]
        if phrases:
            drafts = self.drafts(self.first, [draft.hypothesis for draft in drafts], phrases)
        others = (self.drafts(*answer) for answer in answers if not answer[0].phrase)
        return min((drafts, *others), key=lambda found: len(found[0].faults))

    def _prefix(self) -> Sequence[str]:
        tokenizer, ref = self._bundle.target_tokenizer, self._task.item.ref or ""
        tokens = tokenizer.encode(ref)
        longest = min(room(self._bundle, self._task.frame), self._task.options.max_length)
        if len(tokens) >= longest or not all(map(tokenizer.knows, "".join(ref.split()))):
            raise BadRequestError(
                "'ref' is too long, or has a character that the model cannot write. "
                "Give only the first words of the translation."
            )
        return tokens

    def _attempt(
        self, masked: Masked, attention: bool, ban_unknown: bool = False, phrase: Span | None = None
    ) -> Attempt:
        task = self._task
        attention = (attention or task.options.report_align) and self._bundle.aligns
        if attention or ban_unknown:
            ban_unknown = ban_unknown or task.options.ban_unk_token
            options = replace(task.options, attention=attention, ban_unk_token=ban_unknown)
            task = replace(task, options=options)
        tokens = self._bundle.source_tokenizer.encode(masked.text)
        sentence = framed(tokens, task, self._bundle, () if phrase else self._forced)
        return Attempt(masked, tokens, sentence, phrase)

    def _decoded(self, tokens: Sequence[str]) -> str:
        marked = [checks.UNKNOWN if token in _UNKNOWN_TOKENS else token for token in tokens]
        output = self._bundle.target_tokenizer.decode(marked)
        output = output.replace(" ⁇ ", checks.UNKNOWN).replace("⁇", checks.UNKNOWN)
        if checks.UNKNOWN in output:
            target = self._task.item.target or self._bundle.languages.default_target
            output = checks.fill_unknown(output, base_language(target or ""))
        return " ".join(output.replace("▁", " ").split())

    def _draft(
        self, attempt: Attempt, framed_hypothesis: Hypothesis, phrases: Sequence[tuple[Span, str]]
    ) -> Draft:
        masked, hypothesis = attempt.masked, unframed(framed_hypothesis, self._task.frame)
        source = masked.text[:-1] if masked.stopped else masked.text
        output, faults = self._checked(source, hypothesis)

        def align(source_words: Words, target_words: Words) -> Weights:
            if hypothesis.attention is None:
                return guessed(source_words, target_words, phrases)
            tokens = attempt.tokens, hypothesis.tokens
            return attended(source_words, target_words, tokens, hypothesis.attention)

        def spell(words: str) -> str:
            words = words.upper() if masked.shouted else words
            words = words if self._task.item.format == "text" else escape(words, quote=False)
            return "".join(masked.spellings.get(c, c) for c in words) if masked.spellings else words

        if not output or list(hypothesis.tokens) == attempt.tokens:
            # Nothing was translated, so not even the spacing should change.
            text = self.sentence.written()
        elif masked.marks:
            text, misplaced = restore(masked, output, align, spell)
            faults += ("placeholder_moved",) * misplaced
        else:
            text = spell(output)
        return Draft(
            text,
            output,
            hypothesis.score,
            faults,
            len(attempt.tokens),
            len(hypothesis.tokens),
            word_alignment(attempt.tokens, hypothesis)
            if self._task.options.report_align
            else ("", ""),
            framed_hypothesis,
            guessed=hypothesis.attention is None and masked.has_tags,
        )

    def _checked(self, source: str, hypothesis: Hypothesis) -> tuple[str, tuple[WarningCode, ...]]:
        decoded = self._decoded(hypothesis.tokens)
        known = " ".join(decoded.replace(checks.UNKNOWN, "").split())
        output = checks.cut_repetition(source, known, hypothesis.tokens)
        looped = output != known
        cut_off = not (hypothesis.complete or looped)
        found: dict[WarningCode, bool] = {
            "unknown_token": known != decoded,
            "repetition": looped,
            "truncated": cut_off or (bool(output) and checks.is_cut_short(source, output)),
            "untranslated": not output or checks.is_untranslated(source, output),
            "number_changed": checks.changes_number(source, output),
        }
        return checks.match_ending(source, output), tuple(code for code in found if found[code])
