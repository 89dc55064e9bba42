"""What the raw and the document mode share: putting a frame around tokens, and taking it off.

A frame tells the model what to do. T5 reads `▁Hi` as `▁translate ▁English ▁to ▁German : ▁Hi </s>`.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from translator_server.bundle import Bundle, Frame
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.engines.rules import check_cost
from translator_server.messages import Decoding, Item, Piece

# A `Decode` queues all its sentences at once. Its iterator then waits for each n-best list, in
# order. Both the call and the iterator raise once the request should stop.
Decode = Callable[[Sequence[Sentence]], Iterator[Sequence[Hypothesis]]]
# An `Encode` splits a text into tokens.
Encode = Callable[[str], Sequence[str]]

_ENCODES_BETWEEN_POLLS = 256
# An item that sets one of these is held to the limits on a search's cost. A config is not.
_COSTLY_OPTIONS = frozenset(("beam_size", "n_best", "min_length", "max_length", "max_length_ratio"))


@dataclass(frozen=True, slots=True)
class Task:
    """An item, with its model's glossary and options merged in."""

    item: Item
    options: Decoding
    frame: Frame
    # The caller reads the pieces as they come.
    streaming: bool = False


# A `Translate` yields each task's pieces in order. `Piece.index` is the task's position.
Translate = Callable[[Sequence[Task], Bundle, Decode], Iterator[Piece]]


def interruptible(encode: Encode, decode: Decode) -> Encode:
    """Wrap `encode` so that it raises once the request should stop.

    Tokenizing a large request takes seconds, in which its deadline may pass or its client leave.
    """
    calls = itertools.count(1)

    def encode_and_poll(text: str) -> Sequence[str]:
        if next(calls) % _ENCODES_BETWEEN_POLLS == 0:
            # With no sentences, `decode` only checks on the request.
            decode(())
        return encode(text)

    return encode_and_poll


def max_text_tokens(bundle: Bundle, frame: Frame) -> int:
    """Return how many tokens of text fit in one sentence beside the frame."""
    return bundle.max_tokens - len(frame.before) - len(frame.after)


def framed(
    tokens: Sequence[str], task: Task, bundle: Bundle, forced: Sequence[str] = ()
) -> Sentence:
    """Build the engine's input. The translation must start with the `forced` tokens."""
    options, frame = task.options, task.frame
    max_length = options.max_length
    if options.max_length_ratio > 0:
        by_source = int(len(tokens) * options.max_length_ratio) + options.max_length_margin
        max_length = min(max_length, by_source + len(forced))
    if task.item.opt and not _COSTLY_OPTIONS.isdisjoint(task.item.opt):
        check_cost(options, min(max_length, bundle.max_tokens))
    return Sentence(
        tokens=(*frame.before, *tokens, *frame.after),
        prefix=(*frame.target_prefix, *forced),
        max_length=min(max_length + len(frame.target_prefix), bundle.max_tokens),
        options=options,
    )


def unframed(
    hypothesis: Hypothesis, source: Sequence[str], task: Task, bundle: Bundle
) -> Hypothesis:
    """Take the frame out of a hypothesis and its attention, and then apply `replace_unk`.

    `source` holds the tokens that were given to `framed`.
    """
    frame = task.frame
    start = len(frame.target_prefix)
    if start == 0 and hypothesis.attention is None:
        return hypothesis
    tokens = hypothesis.tokens[start:]
    attention = hypothesis.attention
    if attention is not None:
        attention = attention[start:, len(frame.before) : len(frame.before) + len(source)]
        if task.options.replace_unk and source:
            # An unknown token becomes the source token that it attended to most. The frame's
            # columns are gone by now, so no word of a prompt can be copied.
            tokens = tuple(
                source[row.argmax()] if token == bundle.unknown_token else token
                for token, row in zip(tokens, attention, strict=True)
            )
    return Hypothesis(tokens, hypothesis.score, hypothesis.complete, attention)
