"""Asks the model for one sentence of a document, and turns its answer into a checked draft."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from translator_server.bundle import Bundle, Normalizer
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.languages.codes import base_language
from translator_server.messages import Decoding
from translator_server.pipeline.nmt.framing import Task, framed, unframed
from translator_server.pipeline.nmt.report_align import word_alignment
from translator_server.text.checks import faults as checks
from translator_server.text.checks.loops import cut_repetition, is_doubled_word
from translator_server.text.checks.quantities import Quantities
from translator_server.text.escaping import escaped
from translator_server.text.prose import Prose, Span, single_spaced
from translator_server.text.restore import form
from translator_server.text.restore.alignment import (
    Alignment,
    Words,
    align_by_attention,
    align_without_attention,
    token_spans,
)
from translator_server.text.restore.masking import QUOTATION_MARKS, Masked
from translator_server.text.restore.ordinals import find_ordinals
from translator_server.text.restore.restoring import restore

_UNKNOWN_TOKENS = frozenset(("<unk>", "[UNK]"))

# Each entry is a range of the masked text, and its translation in isolation.
Phrases = Sequence[tuple[Span, str]]


class Attempt(NamedTuple):
    """One way of asking the model: a masked text, its tokens, and those in their frame."""

    masked: Masked
    tokens: tuple[str, ...]
    sentence: Sentence
    # If this is set, the attempt translates only that range of the first attempt's text.
    phrase: Span | None = None


class Draft(NamedTuple):
    """A candidate translation of one sentence, with its faults."""

    # This is the finished text, with its tags and atoms.
    text: str
    # These are what the model read, and what it wrote before they were put back.
    source: str
    output: str
    score: float
    faults: tuple[checks.Fault, ...]
    source_tokens: int
    target_tokens: int
    alignments: tuple[tuple[str, str], ...]
    # The hypothesis is kept as the engine gave it, in its frame.
    hypothesis: Hypothesis


def combined_score(scores: Sequence[tuple[float, int]], options: Decoding) -> float:
    """Score several sentences as one text, given the score and the target tokens of each.

    Log-probabilities add up. Scores under a length penalty are relative to their length, so they
    are averaged, weighted by their tokens and the end token.
    """
    if len(scores) == 1:
        return float(scores[0][0])
    if options.length_penalty == "none" or not scores:
        return float(sum(score for score, _ in scores))
    total = sum(score * (tokens + 1) for score, tokens in scores)
    return total / sum(tokens + 1 for _, tokens in scores)


@dataclass(slots=True)
class Drafter:
    """Makes the attempts and the drafts of one sentence."""

    prose: Prose
    task: Task
    bundle: Bundle
    # The translation must start with these tokens.
    forced: Sequence[str]

    @property
    def quantities(self) -> Quantities:
        source = self.task.item.source or self.bundle.languages.default_source
        return Quantities(source or "en", self._target_language)

    @property
    def _target_language(self) -> str:
        return self.task.item.target or self.bundle.languages.default_target or ""

    def attempt(
        self,
        masked: Masked,
        *,
        attention: bool = False,
        ban_unknown: bool = False,
        phrase: Span | None = None,
        tokens: Sequence[str] = (),
    ) -> Attempt:
        """A caller that has the text's `tokens` already passes them."""
        task = self.task
        attention = (attention or task.options.report_align) and self.bundle.aligns
        if attention or ban_unknown:
            ban_unknown = ban_unknown or task.options.ban_unk_token
            options = replace(task.options, attention=attention, ban_unk_token=ban_unknown)
            task = replace(task, options=options)
        tokens = tuple(tokens or self.bundle.source_tokenizer.encode(masked.text))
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
        output, faults = self._checked_output(masked, hypothesis)
        if not any(map(str.isalnum, output)) or hypothesis.tokens == attempt.tokens:
            # Nothing was translated, so not even the spacing should change.
            text = self.prose.written()
        elif masked.anchors or masked.access_key:
            align = partial(self._align, attempt, hypothesis, phrases)
            spell = partial(self._spelled, masked)
            text, misplaced = restore(masked, output, align, spell, self.task.item.format)
            faults += ["placeholder_moved"] * misplaced
        else:
            text = self._spelled(masked, output)
        reports_alignment = self.task.options.report_align
        return Draft(
            text=text,
            source=masked.source,
            output=output,
            score=hypothesis.score,
            faults=tuple(faults),
            source_tokens=len(attempt.tokens),
            target_tokens=len(hypothesis.tokens),
            alignments=(word_alignment(attempt.tokens, hypothesis),) if reports_alignment else (),
            hypothesis=framed_hypothesis,
        )

    def _align(
        self,
        attempt: Attempt,
        hypothesis: Hypothesis,
        phrases: Phrases,
        source_words: Words,
        target_words: Words,
    ) -> Alignment:
        # `replace_unk` brings attention with it, even from a model whose attention is unfit.
        if hypothesis.attention is None or not self.bundle.aligns:
            return align_without_attention(source_words, target_words, phrases)
        tokenizer, text = self.bundle.source_tokenizer, source_words.text
        text, offsets = (
            tokenizer.normalize(text) if isinstance(tokenizer, Normalizer) else (text, ())
        )
        return align_by_attention(
            source_words,
            target_words,
            token_spans(text, attempt.tokens, offsets),
            token_spans(target_words.text, hypothesis.tokens),
            hypothesis.attention,
        )

    def _spelled(self, masked: Masked, words: str) -> str:
        """Write the model's words as the source wrote its own."""
        if masked.all_capitals:
            words = form.in_capitals(words, base_language(self._target_language))
        words = escaped(words, self.task.item.format, masked.source)
        if masked.spellings:
            words = "".join(masked.spellings.get(character, character) for character in words)
        return words

    def _checked_output(
        self, masked: Masked, hypothesis: Hypothesis
    ) -> tuple[str, list[checks.Fault]]:
        """Return the model's text, without its loops and unknown characters, and its faults."""
        source = masked.source
        decoded = self._decoded(hypothesis.tokens)
        if masked.added_quotes:
            decoded = " ".join("".join(c for c in decoded if c not in QUOTATION_MARKS).split())
        known = decoded
        if checks.UNKNOWN in decoded:
            known = " ".join(decoded.replace(checks.UNKNOWN, "").split())
        output = cut_repetition(source, known, hypothesis.tokens)
        # One word in capitals has been lowered, but may well be an abbreviation.
        is_abbreviation = masked.all_capitals and source.isalpha() and output != source
        faults = checks.find_faults(source.upper() if is_abbreviation else source, output)
        if "untranslated" not in faults:
            faults += self.quantities.find_faults(source, output)
        if masked.anchors and "truncated" not in faults:
            stand_ins = (masked.text[atom.start : atom.end] for atom in masked.atoms)
            if checks.lost_all_words(source, output, stand_ins):
                faults += ["truncated"] * checks.GRAVE_FAULT_COUNT
        if is_doubled_word(source, output):
            faults.append("doubled")
        if known != decoded:
            faults.append("unknown_token")
        # A loop usually runs on to `max_length`, which is then no fault of its own.
        if output != known:
            faults.append("repetition")
        elif not hypothesis.complete:
            faults.append("truncated")
        return self._in_form(masked, output), faults

    def _in_form(self, masked: Masked, output: str) -> str:
        language = base_language(self._target_language)
        output = form.match_form(masked.source, output)
        # An ending between `<sup>` and `</sup>` is raised already.
        if not any(find_ordinals(masked)):
            output = form.with_indicators(masked.source, output, language)
        return form.match_capital(self.prose, masked.source, output, language)

    def _decoded(self, tokens: Sequence[str]) -> str:
        """Return the text of the tokens, with `UNKNOWN` for each letter that stays unknown."""
        if not _UNKNOWN_TOKENS.isdisjoint(tokens):
            tokens = [checks.UNKNOWN if token in _UNKNOWN_TOKENS else token for token in tokens]
        output = self.bundle.target_tokenizer.decode(tokens)
        # SentencePiece writes an unknown piece as " ⁇ ".
        output = output.replace(" ⁇ ", checks.UNKNOWN).replace("⁇", checks.UNKNOWN)
        if checks.UNKNOWN in output:
            rules = self.bundle.lost_letters.get(base_language(self._target_language), ())
            output = checks.fill_unknown(output, rules)
        return single_spaced(output.replace("▁", " ")).strip()
