"""Gives a sentence whose first draft has a fault one more round, and keeps the best answer."""

from collections.abc import Iterator, Sequence
from typing import get_args

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.pipeline.nmt.drafting import Attempt, Draft, Drafter, combined_score
from translator_server.pipeline.nmt.framing import Task, max_text_tokens, start_of
from translator_server.text.checks.faults import Doubt, Fault, find_faults
from translator_server.text.prose import Prose, Span
from translator_server.text.read.sentences import find_sentences
from translator_server.text.restore.capitals import tag_capitals, with_known_capitals
from translator_server.text.restore.form import hide_optional_endings
from translator_server.text.restore.masking import Masked, MaskStyle, mask

_FIRST_STYLE = MaskStyle()
_OTHER_STAND_INS = (MaskStyle(hints=False, full_stop=True), MaskStyle("__{}__", hints=False))
_FRAMED_FRAGMENTS = (MaskStyle(capital=True), MaskStyle(capital=True, full_stop=True))
# These styles of masking may cure each fault. Of equally good answers, the earliest wins.
_STYLES_BY_FAULT: dict[Fault, Sequence[MaskStyle]] = {
    "placeholder_moved": _OTHER_STAND_INS,
    "repetition": _OTHER_STAND_INS,
    "untranslated": _OTHER_STAND_INS,
    "truncated": (MaskStyle(round_brackets=True),),
    "text_added": _FRAMED_FRAGMENTS,
    "padded": _FRAMED_FRAGMENTS,
    "doubled": (MaskStyle(capital=True), MaskStyle(quoted=True)),
}
# A text of up to this many characters is a phrase: it may be translated alone, and is never cut.
_MAX_PHRASE_CHARACTERS = 60


class SentenceTranslator:
    """Takes one sentence through the model, in at most two rounds.

    The caller does the decoding, so that many sentences can share a batch:

    1. It decodes `first.sentence`, and passes the answer to `first_drafts`.
    2. It decodes the sentences that `plan_repair` returns, if any, and passes those answers to
       `repair`.
    """

    __slots__ = ("_clauses", "_drafter", "_first", "_masked", "_retries", "prose", "tokens")

    def __init__(self, sentence: Prose, task: Task, bundle: Bundle, is_first: bool = False) -> None:
        """`is_first` tells that the sentence starts its item, so that the item's `ref` applies."""

        def is_common(word: str) -> bool:
            # A vocabulary gives only its common words a token of their own.
            return len(bundle.source_tokenizer.encode(word)) == 1 or len(word) == 1

        self.prose = tag_capitals(sentence, is_common)
        forced = _reference_tokens(task, bundle) if is_first and task.options.tgt_prefix else ()
        self._drafter = Drafter(self.prose, task, bundle, forced)
        self._masked = self._mask(self.prose, _FIRST_STYLE)
        self.tokens = tuple(bundle.source_tokenizer.encode(self._masked.text))
        self._first: Attempt | None = None
        # `plan_repair` fills these two, and `repair` reads their answers in the same order.
        self._retries: Sequence[Attempt] = ()
        self._clauses: Sequence[tuple[Span, SentenceTranslator]] = ()

    @property
    def first(self) -> Attempt:
        """This is made only once the sentence is known to fit, as a costly search is refused."""
        if self._first is None:
            attention = self._masked.has_tags
            self._first = self._drafter.attempt(
                self._masked, attention=attention, tokens=self.tokens
            )
        return self._first

    def first_drafts(self, hypotheses: Sequence[Hypothesis]) -> list[Draft]:
        return self._drafter.drafts(self.first, hypotheses)

    def plan_repair(self, draft: Draft) -> list[Sentence]:
        """Return the sentences to decode in a second round, given the best draft of the first."""
        if not (draft.faults or self.first.masked.anchors):
            return []
        attempts = self._other_attempts(draft)
        is_aligned = self._drafter.bundle.aligns and draft.hypothesis.attention is not None
        if self.first.masked.has_tags and not is_aligned:
            attempts += self._phrase_attempts()
        max_tokens = max_text_tokens(self._drafter.bundle, self._drafter.task.frame)
        self._retries = [attempt for attempt in attempts if len(attempt.tokens) <= max_tokens]
        planned = [attempt.sentence for attempt in self._retries]
        if self._may_improve_in_clauses(draft):
            self._clauses = self._split_into_clauses()
            planned += (clause.first.sentence for _, clause in self._clauses)
        return planned

    def repair(
        self, drafts: Sequence[Draft], answers: Iterator[Sequence[Hypothesis]]
    ) -> Sequence[Draft]:
        """Take the plan's answers from `answers`, and return the best of the n-best lists.

        The list whose top draft has the fewest faults wins. Of equals, the earliest does.
        """
        candidates = [drafts]
        phrases = []
        for attempt in self._retries:
            hypotheses = next(answers)
            if attempt.phrase:
                translation = self._drafter.phrase_translation(attempt, hypotheses[0])
                phrases.append((attempt.phrase, translation))
            else:
                candidate = self._drafter.drafts(attempt, hypotheses)
                if not self._invents_unit(attempt, drafts[0], candidate[0]):
                    candidates.append(candidate)
        if phrases:
            # The first answer stands, but its tags can now be placed better.
            first_hypotheses = [draft.hypothesis for draft in drafts]
            candidates[0] = self._drafter.drafts(self.first, first_hypotheses, phrases)
        if self._clauses:
            by_clause = [clause.first_drafts(next(answers)) for _, clause in self._clauses]
            candidates.append([self._joined(rank) for rank in zip(*by_clause, strict=False)])
        if "text_added" in drafts[0].faults:
            # The model invents text for this source, so an answer that is doubted is no repair.
            candidates = [each for each in candidates if "padded" not in each[0].faults]
        return min(candidates, key=lambda candidate: _badness(candidate[0]))

    def _mask(self, prose: Prose, style: MaskStyle) -> Masked:
        masked = mask(prose, style)
        text = with_known_capitals(masked.text, self._drafter.bundle.source_tokenizer.knows)
        return masked if text == masked.text else masked._replace(text=text)

    def _invents_unit(self, attempt: Attempt, first: Draft, retried: Draft) -> bool:
        quantities = self._drafter.quantities
        return "unit_changed" in first.faults and quantities.has_invented_unit(
            attempt.masked.source, retried.output
        )

    def _other_attempts(self, draft: Draft) -> list[Attempt]:
        """Ask for the whole sentence again, in the ways that may avoid the draft's faults."""
        drafter, first = self._drafter, self.first.masked
        attempts = []
        if "unknown_token" in draft.faults and not drafter.task.options.ban_unk_token:
            attempts.append(drafter.attempt(first, attention=first.has_tags, ban_unknown=True))
        styles = [style for fault in draft.faults for style in _STYLES_BY_FAULT.get(fault, ())]
        if "truncated" in draft.faults and first.atoms and draft.hypothesis.complete:
            styles += _OTHER_STAND_INS
        if "truncated" in draft.faults and not any(map(str.isalnum, draft.output)):
            styles += _FRAMED_FRAGMENTS
        restyled = [self._mask(self.prose, style) for style in dict.fromkeys(styles)]
        if "padded" in draft.faults:
            restyled.insert(0, self._mask(hide_optional_endings(self.prose), _FIRST_STYLE))
        if "unit_changed" in draft.faults:
            protected = drafter.quantities.protect(self.prose, first.source, draft.output)
            restyled += (
                self._mask(protected, style) for style in (_FIRST_STYLE, *_OTHER_STAND_INS)
            )
        # Two styles may give the same text, which is worth asking only once.
        by_text = {masked.text: masked for masked in restyled if masked.text != first.text}
        for masked in by_text.values():
            # If an atom is lost again, attention helps to place it.
            attempts.append(drafter.attempt(masked, attention=bool(masked.anchors)))
        return attempts

    def _phrase_attempts(self) -> Iterator[Attempt]:
        """Ask for the words between each two tags alone, to find them again without attention."""
        masked = self.first.masked
        for start, end in masked.phrases():
            phrase = masked.text[start:end].strip()
            if len(phrase) <= _MAX_PHRASE_CHARACTERS and any(map(str.isalpha, phrase)):
                yield self._drafter.attempt(Masked(phrase), phrase=(start, end))

    def _may_improve_in_clauses(self, draft: Draft) -> bool:
        """A model that drops or invents text in a long sentence seldom does so in its clauses."""
        if all(fault in ("unknown_token", "unit_changed") for fault in draft.faults):
            return False
        # Clauses would get around the caller's `max_length`, and would not start with its `ref`.
        hit_max_length = not draft.hypothesis.complete and "repetition" not in draft.faults
        if hit_max_length or self._drafter.forced:
            return False
        return len(self.first.masked.text) > _MAX_PHRASE_CHARACTERS

    def _split_into_clauses(self) -> list[tuple[Span, "SentenceTranslator"]]:
        task, bundle = self._drafter.task, self._drafter.bundle

        def is_shorter(start: int, end: int) -> bool:
            return end - start < len(self.prose.text)

        # Anything shorter than the whole sentence fits, so the sentence is cut once.
        return [
            (span, SentenceTranslator(self.prose.part(*span), task, bundle))
            for span in find_sentences(self.prose, None, is_shorter)
        ]

    def _joined(self, drafts: Sequence[Draft]) -> Draft:
        """Make a draft of the whole sentence from one draft of each clause."""
        text = ""
        done = 0
        for ((start, end), _), draft in zip(self._clauses, drafts, strict=True):
            text += self.prose.written(done, start) + draft.text
            done = end
        text += self.prose.written(done)

        source = " ".join(draft.source for draft in drafts)
        output = " ".join(draft.output for draft in drafts)
        faults = [fault for draft in drafts for fault in draft.faults]
        # Some faults show only in the whole sentence, because short texts are checked less.
        faults += [fault for fault in find_faults(source, output) if fault not in faults]
        scores = [(draft.score, draft.target_tokens) for draft in drafts]
        return drafts[-1]._replace(
            text=text,
            source=source,
            output=output,
            score=combined_score(scores, self._drafter.task.options),
            faults=tuple(faults),
            source_tokens=sum(draft.source_tokens for draft in drafts),
            target_tokens=sum(draft.target_tokens for draft in drafts),
            alignments=tuple(pair for draft in drafts for pair in draft.alignments),
        )


def _badness(draft: Draft) -> tuple[int, int]:
    """A fault that would become a warning outweighs any doubt."""
    doubts = sum(map(draft.faults.count, get_args(Doubt)))
    return len(draft.faults) - doubts, doubts


def _reference_tokens(task: Task, bundle: Bundle) -> Sequence[str]:
    """Return the tokens of the item's `ref`, which `tgt_prefix` forces the model to start with."""
    tokenizer = bundle.target_tokenizer
    ref = task.item.ref or ""
    longest = min(max_text_tokens(bundle, task.frame), task.options.max_length)
    start = start_of(ref, longest)
    tokens = tokenizer.encode(start)
    is_too_long = len(tokens) >= longest or len(start) < len(ref)
    if is_too_long or not all(map(tokenizer.knows, set("".join(ref.split())))):
        raise BadRequestError(
            "'ref' is too long, or has a character that the model cannot write. "
            "Give only the first words of the translation."
        )
    return tokens
