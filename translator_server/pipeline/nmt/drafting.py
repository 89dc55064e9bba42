"""Writes one sentence as tokens for the model, and turns the model's tokens into drafts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.pipeline.drafts import Answer, make_draft
from translator_server.pipeline.nmt.framing import framed, max_text_tokens, start_of, unframed
from translator_server.pipeline.nmt.report_align import word_alignment
from translator_server.pipeline.segments import Draft, Segment
from translator_server.text.checks.faults import UNKNOWN
from translator_server.text.prose import Prose, Span, single_spaced
from translator_server.text.restore.alignment import (
    Alignment,
    Words,
    align_by_attention,
    align_without_attention,
    token_spans,
)
from translator_server.text.restore.capitals import tag_capitals, with_known_capitals
from translator_server.text.restore.masking import PLAIN_STYLE, Masked, MaskStyle, mask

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


class Drafter:
    """Makes the attempts and the drafts of one segment."""

    def __init__(
        self, segment: Segment, bundle: Bundle, encode: Callable[[str], list[str]] | None = None
    ) -> None:
        """`encode` is the source tokenizer's, or one that remembers its results."""
        self.bundle = bundle
        self.task = segment.task
        self.prose = tag_capitals(segment.prose, self._is_common)
        self.segment = segment._replace(prose=self.prose)
        # The translation must start with these tokens.
        is_forced = segment.position == 0 and self.task.options.tgt_prefix
        self.forced = self._reference_tokens() if is_forced else ()
        self._masked = self.mask(self.prose)
        self.tokens = tuple((encode or bundle.source_tokenizer.encode)(self._masked.text))

    def mask(self, prose: Prose, style: MaskStyle = PLAIN_STYLE) -> Masked:
        masked = mask(prose, style, self.task.source_language)
        text = with_known_capitals(masked.text, self.bundle.source_tokenizer.knows)
        return masked if text == masked.text else masked._replace(text=text)

    def first_attempt(self) -> Attempt:
        return self.attempt(self._masked, attention=self._masked.has_tags)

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
        tokens = self.tokens
        if masked is not self._masked:
            tokens = tuple(self.bundle.source_tokenizer.encode(masked.text))
        sentence = framed(tokens, task, self.bundle, () if phrase else self.forced)
        return Attempt(masked, tokens, sentence, phrase)

    def drafts(
        self, attempt: Attempt, hypotheses: Sequence[Hypothesis], phrases: Phrases = ()
    ) -> list[Draft]:
        return [self._draft(attempt, hypothesis, phrases) for hypothesis in hypotheses]

    def phrase_translation(self, attempt: Attempt, hypothesis: Hypothesis) -> str:
        return self._decoded(unframed(hypothesis, attempt.tokens, self.task, self.bundle).tokens)

    def _is_common(self, word: str) -> bool:
        """A vocabulary gives only its common words a token of their own."""
        return len(self.bundle.source_tokenizer.encode(word)) == 1 or len(word) == 1

    def _reference_tokens(self) -> Sequence[str]:
        """Return the tokens of the item's `ref`, with which `tgt_prefix` makes the model start."""
        tokenizer = self.bundle.target_tokenizer
        ref = self.task.item.ref or ""
        longest = min(max_text_tokens(self.bundle, self.task), self.task.options.max_length)
        start = start_of(ref, longest)
        tokens = tokenizer.encode(start)
        is_too_long = len(tokens) >= longest or len(start) < len(ref)
        if is_too_long or not all(map(tokenizer.knows, set("".join(ref.split())))):
            raise BadRequestError(
                "'ref' is too long, or has a character that the model cannot write. "
                "Give only the first words of the translation."
            )
        return tokens

    def _draft(self, attempt: Attempt, framed_hypothesis: Hypothesis, phrases: Phrases) -> Draft:
        hypothesis = unframed(framed_hypothesis, attempt.tokens, self.task, self.bundle)
        answer = Answer(
            self._decoded(hypothesis.tokens),
            hypothesis.tokens,
            hypothesis.complete,
            is_copy=hypothesis.tokens == attempt.tokens,
            align=partial(self._align, attempt, hypothesis, phrases),
        )
        reports_alignment = self.task.options.report_align
        return make_draft(self.segment, attempt.masked, answer)._replace(
            score=hypothesis.score,
            source_tokens=len(attempt.tokens),
            target_tokens=len(hypothesis.tokens),
            alignments=(word_alignment(attempt.tokens, hypothesis),) if reports_alignment else (),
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
        text, offsets = self.bundle.source_tokenizer.normalize(source_words.text)
        return align_by_attention(
            source_words,
            target_words,
            token_spans(text, attempt.tokens, offsets),
            token_spans(target_words.text, hypothesis.tokens),
            hypothesis.attention,
        )

    def _decoded(self, tokens: Sequence[str]) -> str:
        """Return the text of the tokens, with `UNKNOWN` for each letter that stays unknown."""
        if not _UNKNOWN_TOKENS.isdisjoint(tokens):
            tokens = [UNKNOWN if token in _UNKNOWN_TOKENS else token for token in tokens]
        output = self.bundle.target_tokenizer.decode(tokens)
        # SentencePiece writes an unknown piece as " ⁇ ".
        output = output.replace(" ⁇ ", UNKNOWN).replace("⁇", UNKNOWN)
        if UNKNOWN in output:
            for letter, place in self.bundle.lost_letters.get(self.task.target_language, ()):
                output = re.sub(place, letter, output)
        return single_spaced(output.replace("▁", " ")).strip()
