"""One sentence of a document: what the model is asked, and what is made of its answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.languages.codes import base_language
from translator_server.messages import Decoding, WarningCode
from translator_server.pipeline.framing import Task, framed, max_text_tokens, unframed
from translator_server.pipeline.report_align import word_alignment
from translator_server.text import checks
from translator_server.text.alignment import (
    Alignment,
    Words,
    align_by_attention,
    align_without_attention,
)
from translator_server.text.capitals import tag_capitals
from translator_server.text.masking import Masked, MaskStyle, mask
from translator_server.text.placing import restore
from translator_server.text.prose import Prose, Span
from translator_server.text.sentences import find_sentences

Encode = Callable[[str], Sequence[str]]

_UNKNOWN_TOKENS = ("<unk>", "[UNK]")
_FIRST_STYLE = MaskStyle()
_RETRY_STYLES = (MaskStyle(hints=False, full_stop=True), MaskStyle("__{}__", hints=False))
# In characters.
_SHORT = 60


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
    alignments: tuple[tuple[str, str], ...]
    # As the engine gave it.
    hypothesis: Hypothesis

    @property
    def attended(self) -> bool:
        return self.hypothesis.attention is not None


def combined_score(drafts: Sequence[Draft], options: Decoding) -> float:
    """Log-probabilities add up. Scores that a penalty made relative are averaged over tokens."""
    if options.length_penalty == "none" or len(drafts) < 2:
        return float(sum(draft.score for draft in drafts))
    total = sum(draft.score * (draft.target_tokens + 1) for draft in drafts)
    return total / sum(draft.target_tokens + 1 for draft in drafts)


class SentenceTranslator:
    """A sentence's way through the model: `first`, then at most one round of repair."""

    def __init__(
        self, sentence: Prose, task: Task, bundle: Bundle, encode: Encode, is_first: bool = False
    ) -> None:
        self._task, self._bundle, self._encode = task, bundle, encode
        self.sentence = tag_capitals(sentence, self._is_common)
        self._forced = self._prefix() if is_first and task.options.tgt_prefix else ()
        masked = mask(self.sentence, _FIRST_STYLE)
        self.first = self._attempt(masked, attention=masked.has_tags)
        self._retries: Sequence[Attempt] = ()
        self._clauses: Sequence[tuple[Span, SentenceTranslator]] = ()

    def drafts(
        self,
        attempt: Attempt,
        hypotheses: Sequence[Hypothesis],
        phrases: Sequence[tuple[Span, str]] = (),
    ) -> list[Draft]:
        return [self._draft(attempt, hypothesis, phrases) for hypothesis in hypotheses]

    def plan_repair(self, draft: Draft) -> list[Sentence]:
        """Other ways to ask, for a draft with a fault that they may not have."""
        first, attempts, faults = self.first.masked, [], set(draft.faults)
        if "unknown_token" in faults and not self._task.options.ban_unk_token:
            attempts.append(self._attempt(first, first.has_tags, ban_unknown=True))
        if faults & {"placeholder_moved", "repetition", "untranslated"}:
            others = {m.text: m for m in (mask(self.sentence, style) for style in _RETRY_STYLES)}
            others.pop(first.text, None)
            attempts += (self._attempt(masked, bool(masked.anchors)) for masked in others.values())
        # With no attention, the words between two tags are translated alone, to find them again.
        for start, end in first.phrases() if first.has_tags and not draft.attended else ():
            phrase = first.text[start:end].strip()
            if len(phrase) <= _SHORT and any(map(str.isalpha, phrase)):
                attempts.append(self._attempt(Masked(phrase), False, phrase=(start, end)))
        limit = max_text_tokens(self._bundle, self._task.frame)
        self._retries = [attempt for attempt in attempts if len(attempt.tokens) <= limit]

        # A model that drops or invents text in a long sentence seldom does so in its clauses.
        capped = not draft.hypothesis.complete and "repetition" not in faults
        if faults - {"unknown_token"} and len(first.text) > _SHORT and not (capped or self._forced):
            length = len(self.sentence.text)
            spans = find_sentences(self.sentence, None, lambda start, end: end - start < length)
            self._clauses = [
                (
                    span,
                    SentenceTranslator(
                        self.sentence.part(*span), self._task, self._bundle, self._encode
                    ),
                )
                for span in spans
            ]
        return [
            a.sentence
            for a in (*self._retries, *(translator.first for _, translator in self._clauses))
        ]

    def repair(
        self, drafts: Sequence[Draft], answers: Iterator[Sequence[Hypothesis]]
    ) -> Sequence[Draft]:
        """Read the plan's answers. Of the n-best lists, the first with the fewest faults wins."""
        choices, phrases = [drafts], []
        for attempt, hypotheses in zip(self._retries, answers, strict=False):
            if attempt.phrase:
                tokens = unframed(hypotheses[0], attempt.tokens, self._task, self._bundle).tokens
                phrases.append((attempt.phrase, self._decoded(tokens)))
            else:
                choices.append(self.drafts(attempt, hypotheses))
        if phrases:
            choices[0] = self.drafts(self.first, [draft.hypothesis for draft in drafts], phrases)
        if clauses := [
            translator.drafts(translator.first, next(answers)) for _, translator in self._clauses
        ]:
            choices.append([self._joined(rank) for rank in zip(*clauses, strict=False)])
        return min(choices, key=lambda choice: len(choice[0].faults))

    def _joined(self, drafts: Sequence[Draft]) -> Draft:
        text, done = "", 0
        for ((start, end), _), draft in zip(self._clauses, drafts, strict=True):
            text, done = text + self.sentence.written(done, start) + draft.text, end
        output = " ".join(draft.output for draft in drafts)
        # A fault that shows in the whole may not show in its short parts.
        whole = checks.find_faults(" ".join(j.first.masked.text for _, j in self._clauses), output)
        faults = [fault for draft in drafts for fault in draft.faults]
        return replace(
            drafts[-1],
            output=output,
            text=text + self.sentence.written(done),
            score=combined_score(drafts, self._task.options),
            faults=(*faults, *(fault for fault in whole if fault not in faults)),
            source_tokens=sum(draft.source_tokens for draft in drafts),
            target_tokens=sum(draft.target_tokens for draft in drafts),
            alignments=tuple(pair for draft in drafts for pair in draft.alignments),
        )

    def _is_common(self, word: str) -> bool:
        return len(self._encode(word)) == 1 or len(word) == 1

    def _prefix(self) -> Sequence[str]:
        tokenizer, ref = self._bundle.target_tokenizer, self._task.item.ref or ""
        tokens = tokenizer.encode(ref)
        longest = min(
            max_text_tokens(self._bundle, self._task.frame), self._task.options.max_length
        )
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
        tokens = self._encode(masked.text)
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
        masked = attempt.masked
        hypothesis = unframed(framed_hypothesis, attempt.tokens, self._task, self._bundle)
        source = masked.text[:-1] if masked.stopped else masked.text
        output, faults = self._checked(source, hypothesis)

        def align(source_words: Words, target_words: Words) -> Alignment:
            if hypothesis.attention is None:
                return align_without_attention(source_words, target_words, phrases)
            tokens = attempt.tokens, hypothesis.tokens
            return align_by_attention(source_words, target_words, tokens, hypothesis.attention)

        def spell(words: str) -> str:
            words = words.upper() if masked.all_capitals else words
            words = words if self._task.item.format == "text" else escape(words, quote=False)
            return "".join(masked.spellings.get(c, c) for c in words) if masked.spellings else words

        if not output or hypothesis.tokens == tuple(attempt.tokens):
            # Nothing was translated, so not even the spacing should change.
            text = self.sentence.written()
        elif masked.anchors:
            text, misplaced = restore(masked, output, align, spell)
            faults += ("placeholder_moved" for _ in range(misplaced))
        else:
            text = spell(output)
        reports = self._task.options.report_align
        return Draft(
            text,
            output,
            hypothesis.score,
            tuple(faults),
            len(attempt.tokens),
            len(hypothesis.tokens),
            (word_alignment(attempt.tokens, hypothesis),) if reports else (),
            framed_hypothesis,
        )

    def _checked(self, source: str, hypothesis: Hypothesis) -> tuple[str, list[WarningCode]]:
        decoded = self._decoded(hypothesis.tokens)
        known = " ".join(decoded.replace(checks.UNKNOWN, "").split())
        output = checks.cut_repetition(source, known, hypothesis.tokens)
        faults = checks.find_faults(source, output)
        if known != decoded:
            faults.append("unknown_token")
        if output != known:
            faults.append("repetition")
        elif not hypothesis.complete:
            faults.append("truncated")
        return checks.match_ending(source, output), faults
