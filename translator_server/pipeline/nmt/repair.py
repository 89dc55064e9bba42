"""Gives a sentence whose first draft has a fault one more round, and keeps the best answer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from translator_server.engines.base import Hypothesis
from translator_server.pipeline.drafts import combined_score, quantities_of
from translator_server.pipeline.nmt.drafting import Attempt, Drafter
from translator_server.pipeline.nmt.framing import max_text_tokens
from translator_server.pipeline.segments import Draft
from translator_server.text.checks.faults import Doubt, Fault, find_faults
from translator_server.text.prose import Span
from translator_server.text.read.sentences import find_sentences
from translator_server.text.restore.form import hide_optional_endings
from translator_server.text.restore.masking import PLAIN_STYLE, Masked, MaskStyle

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


class _Clause(NamedTuple):
    span: Span
    drafter: Drafter
    attempt: Attempt


class Repair:
    """One sentence's second round. The caller decodes `sentences`, and then calls `best`."""

    def __init__(
        self,
        drafter: Drafter,
        first: Attempt,
        hypotheses: Sequence[Hypothesis],
        drafts: Sequence[Draft],
    ) -> None:
        """The `hypotheses` are the answer to the `first` attempt, and gave the `drafts`."""
        self._drafter = drafter
        self._first = first
        self._hypotheses = hypotheses
        self._drafts = drafts
        attempts = self._other_attempts(drafts[0])
        is_aligned = drafter.bundle.aligns and hypotheses[0].attention is not None
        if first.masked.has_tags and not is_aligned:
            attempts += self._phrase_attempts()
        max_tokens = max_text_tokens(drafter.bundle, drafter.task)
        self._retries = [attempt for attempt in attempts if len(attempt.tokens) <= max_tokens]
        self._clauses = list(self._split()) if self._may_improve_in_clauses(drafts[0]) else []
        self.sentences = [attempt.sentence for attempt in self._retries]
        self.sentences += (clause.attempt.sentence for clause in self._clauses)

    def best(self, answers: Iterator[Sequence[Hypothesis]]) -> Sequence[Draft]:
        """Take the answers to `sentences` from the iterator, and return the best n-best list.

        The list whose top draft has the fewest faults wins. Of equals, the earliest does.
        """
        drafts = self._drafts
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
            candidates[0] = self._drafter.drafts(self._first, self._hypotheses, phrases)
        if self._clauses:
            by_clause = [each.drafter.drafts(each.attempt, next(answers)) for each in self._clauses]
            candidates.append([self._joined(rank) for rank in zip(*by_clause, strict=False)])
        if "text_added" in drafts[0].faults:
            # The model invents text for this source, so an answer that is doubted is no repair.
            candidates = [each for each in candidates if "padded" not in each[0].faults]
        return min(candidates, key=lambda candidate: _badness(candidate[0]))

    def _invents_unit(self, attempt: Attempt, first: Draft, retried: Draft) -> bool:
        quantities = quantities_of(self._drafter.segment)
        return "unit_changed" in first.faults and quantities.has_invented_unit(
            attempt.masked.source, retried.output
        )

    def _other_attempts(self, draft: Draft) -> list[Attempt]:
        """Ask for the whole sentence again, in the ways that may avoid the draft's faults."""
        drafter, first = self._drafter, self._first.masked
        attempts = []
        if "unknown_token" in draft.faults and not drafter.task.options.ban_unk_token:
            attempts.append(drafter.attempt(first, attention=first.has_tags, ban_unknown=True))
        styles = [style for fault in draft.faults for style in _STYLES_BY_FAULT.get(fault, ())]
        if "truncated" in draft.faults and first.atoms and self._hypotheses[0].complete:
            styles += _OTHER_STAND_INS
        if "truncated" in draft.faults and not any(map(str.isalnum, draft.output)):
            styles += _FRAMED_FRAGMENTS
        restyled = [drafter.mask(drafter.prose, style) for style in dict.fromkeys(styles)]
        if "padded" in draft.faults:
            restyled.insert(0, drafter.mask(hide_optional_endings(drafter.prose)))
        if "unit_changed" in draft.faults:
            quantities = quantities_of(drafter.segment)
            protected = quantities.protect(drafter.prose, first.source, draft.output)
            restyled += (
                drafter.mask(protected, style) for style in (PLAIN_STYLE, *_OTHER_STAND_INS)
            )
        # Two styles may give the same text, which is worth asking only once.
        by_text = {masked.text: masked for masked in restyled if masked.text != first.text}
        for masked in by_text.values():
            # If an atom is lost again, attention helps to place it.
            attempts.append(drafter.attempt(masked, attention=bool(masked.anchors)))
        return attempts

    def _phrase_attempts(self) -> Iterator[Attempt]:
        """Ask for the words between each two tags alone, to find them again without attention."""
        masked = self._first.masked
        for start, end in masked.phrases():
            phrase = masked.text[start:end].strip()
            if len(phrase) <= _MAX_PHRASE_CHARACTERS and any(map(str.isalpha, phrase)):
                yield self._drafter.attempt(Masked(phrase), phrase=(start, end))

    def _may_improve_in_clauses(self, draft: Draft) -> bool:
        """A model that drops or invents text in a long sentence seldom does so in its clauses."""
        if all(fault in ("unknown_token", "unit_changed") for fault in draft.faults):
            return False
        # Clauses would get around the caller's `max_length`, and would not start with its `ref`.
        hit_max_length = not self._hypotheses[0].complete and "repetition" not in draft.faults
        if hit_max_length or self._drafter.forced:
            return False
        return len(self._first.masked.text) > _MAX_PHRASE_CHARACTERS

    def _split(self) -> Iterator[_Clause]:
        segment = self._drafter.segment

        def is_shorter(start: int, end: int) -> bool:
            return end - start < len(segment.prose.text)

        # Anything shorter than the whole sentence fits, so the sentence is cut once.
        for span in find_sentences(segment.prose, None, is_shorter):
            clause = segment._replace(prose=segment.prose.part(*span))
            drafter = Drafter(clause, self._drafter.bundle)
            yield _Clause(span, drafter, drafter.first_attempt())

    def _joined(self, drafts: Sequence[Draft]) -> Draft:
        """Make a draft of the whole sentence from one draft of each clause."""
        prose = self._drafter.prose
        text = ""
        done = 0
        for clause, draft in zip(self._clauses, drafts, strict=True):
            start, end = clause.span
            text += prose.written(done, start) + draft.text
            done = end
        text += prose.written(done)

        source = " ".join(draft.source for draft in drafts)
        output = " ".join(draft.output for draft in drafts)
        faults = [fault for draft in drafts for fault in draft.faults]
        # Some faults show only in the whole sentence, because short texts are checked less.
        faults += [fault for fault in find_faults(source, output) if fault not in faults]
        scores = [(draft.score, draft.target_tokens) for draft in drafts]
        return Draft(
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
