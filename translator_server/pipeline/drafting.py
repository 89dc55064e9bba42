"""Asks the model for one sentence of a document, and turns its answer into a checked draft."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import NamedTuple

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.languages.codes import base_language
from translator_server.messages import Decoding, WarningCode
from translator_server.pipeline.framing import Encode, Task, framed, unframed
from translator_server.pipeline.report_align import word_alignment
from translator_server.text import checks
from translator_server.text.alignment import (
    Alignment,
    Words,
    align_by_attention,
    align_without_attention,
)
from translator_server.text.masking import Masked
from translator_server.text.prose import Prose, Span
from translator_server.text.restoring import restore

_UNKNOWN_TOKENS = frozenset(("<unk>", "[UNK]"))

# Each entry is a range of the masked text, and its translation in isolation.
Phrases = Sequence[tuple[Span, str]]


class Attempt(NamedTuple):
    """One way of asking the model: a masked text, its tokens, and those in their frame."""

    masked: Masked
    tokens: Sequence[str]
    sentence: Sentence
    # If this is set, the attempt translates only that range of the first attempt's text.
    phrase: Span | None = None


class Draft(NamedTuple):
    """A candidate translation of one sentence, with its faults."""

    # This is the finished text, with its tags and atoms.
    text: str
    # This is the model's own text, before they were put back.
    output: str
    score: float
    faults: tuple[WarningCode, ...]
    source_tokens: int
    target_tokens: int
    alignments: tuple[tuple[str, str], ...]
    # The hypothesis is kept as the engine gave it, in its frame.
    hypothesis: Hypothesis


def combined_score(drafts: Sequence[Draft], options: Decoding) -> float:
    """Score several sentences as one text.

    Log-probabilities add up. Scores under a length penalty are relative to their length, so they
    are averaged, weighted by their tokens and the end token.
    """
    if options.length_penalty == "none" or len(drafts) < 2:
        return float(sum(draft.score for draft in drafts))
    total = sum(draft.score * (draft.target_tokens + 1) for draft in drafts)
    return total / sum(draft.target_tokens + 1 for draft in drafts)


@dataclass(slots=True)
class Drafter:
    """Makes the attempts and the drafts of one sentence."""

    prose: Prose
    task: Task
    bundle: Bundle
    encode: Encode
    # The translation must start with these tokens.
    forced: Sequence[str]

    def attempt(
        self,
        masked: Masked,
        *,
        attention: bool = False,
        ban_unknown: bool = False,
        phrase: Span | None = None,
    ) -> Attempt:
        task = self.task
        attention = (attention or task.options.report_align) and self.bundle.aligns
        if attention or ban_unknown:
            ban_unknown = ban_unknown or task.options.ban_unk_token
            options = replace(task.options, attention=attention, ban_unk_token=ban_unknown)
            task = replace(task, options=options)
        tokens = self.encode(masked.text)
        sentence = framed(tokens, task, self.bundle, () if phrase else self.forced)
        return Attempt(masked, tokens, sentence, phrase)

    def drafts(
        self, attempt: Attempt, hypotheses: Sequence[Hypothesis], phrases: Phrases = ()
    ) -> list[Draft]:
        return [self._draft(attempt, hypothesis, phrases) for hypothesis in hypotheses]

    def phrase_translation(self, attempt: Attempt, hypothesis: Hypothesis) -> str:
        return self._decoded(unframed(hypothesis, attempt.tokens, self.task, self.bundle).tokens)

    def _draft(self, attempt: Attempt, framed_hypothesis: Hypothesis, phrases: Phrases) -> Draft:
        masked = attempt.masked
        hypothesis = unframed(framed_hypothesis, attempt.tokens, self.task, self.bundle)
        source = masked.text[:-1] if masked.added_stop else masked.text
        output, faults = self._checked_output(source, hypothesis)

        def align(source_words: Words, target_words: Words) -> Alignment:
            if hypothesis.attention is None:
                return align_without_attention(source_words, target_words, phrases)
            return align_by_attention(
                source_words, target_words, attempt.tokens, hypothesis.tokens, hypothesis.attention
            )

        def spell(words: str) -> str:
            """Write the model's words as the source wrote its own."""
            if masked.all_capitals:
                words = words.upper()
            if self.task.item.format != "text":
                words = escape(words, quote=False)
            if masked.spellings:
                words = "".join(masked.spellings.get(character, character) for character in words)
            return words

        if not output or hypothesis.tokens == tuple(attempt.tokens):
            # Nothing was translated, so not even the spacing should change.
            text = self.prose.written()
        elif masked.anchors:
            text, misplaced = restore(masked, output, align, spell)
            faults += ["placeholder_moved"] * misplaced
        else:
            text = spell(output)
        reports_alignment = self.task.options.report_align
        return Draft(
            text=text,
            output=output,
            score=hypothesis.score,
            faults=tuple(faults),
            source_tokens=len(attempt.tokens),
            target_tokens=len(hypothesis.tokens),
            alignments=(word_alignment(attempt.tokens, hypothesis),) if reports_alignment else (),
            hypothesis=framed_hypothesis,
        )

    def _checked_output(self, source: str, hypothesis: Hypothesis) -> tuple[str, list[WarningCode]]:
        """Return the model's text, without its loops and unknown characters, and its faults."""
        decoded = self._decoded(hypothesis.tokens)
        known = decoded
        if checks.UNKNOWN in decoded:
            known = " ".join(decoded.replace(checks.UNKNOWN, "").split())
        output = checks.cut_repetition(source, known, hypothesis.tokens)
        faults = checks.find_faults(source, output)
        if known != decoded:
            faults.append("unknown_token")
        # A loop usually runs on to `max_length`, which is then no fault of its own.
        if output != known:
            faults.append("repetition")
        elif not hypothesis.complete:
            faults.append("truncated")
        return checks.match_ending(source, output), faults

    def _decoded(self, tokens: Sequence[str]) -> str:
        """Return the text of the tokens, with `UNKNOWN` for each letter that stays unknown."""
        if not _UNKNOWN_TOKENS.isdisjoint(tokens):
            tokens = [checks.UNKNOWN if token in _UNKNOWN_TOKENS else token for token in tokens]
        output = self.bundle.target_tokenizer.decode(tokens)
        # SentencePiece writes an unknown piece as " ⁇ ".
        output = output.replace(" ⁇ ", checks.UNKNOWN).replace("⁇", checks.UNKNOWN)
        if checks.UNKNOWN in output:
            target = self.task.item.target or self.bundle.languages.default_target
            output = checks.fill_unknown(output, base_language(target or ""))
        return " ".join(output.replace("▁", " ").split())
