"""What the raw and the document pipeline share: tokens to a framed sentence, and back."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from translator_server.bundle import Bundle, Frame
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.messages import Decoding, Item, Piece

# Queues all the sentences at once; the iterator then waits for each n-best list, in order.
# Either raises once the request should stop.
Decode = Callable[[Sequence[Sentence]], Iterator[Sequence[Hypothesis]]]


@dataclass(frozen=True)
class Task:
    """An item, with the model's glossary and options merged in."""

    item: Item
    options: Decoding
    frame: Frame
    # The caller reads pieces as they come.
    streaming: bool = False


# Yields each task's pieces in order; `Piece.index` is the task's position.
Translate = Callable[[Sequence[Task], Bundle, Decode], Iterator[Piece]]


def interruptible(encode: Callable[[str], list[str]], decode: Decode) -> Callable[[str], list[str]]:
    """Tokenizing a large request takes seconds, in which its deadline or its client may go."""
    calls = itertools.count(1)

    def watched(text: str) -> list[str]:
        if next(calls) % 256 == 0:
            decode(())
        return encode(text)

    return watched


def max_text_tokens(bundle: Bundle, frame: Frame) -> int:
    """How many tokens of text fit in one sentence."""
    return bundle.max_tokens - len(frame.before) - len(frame.after)


def framed(
    tokens: Sequence[str], task: Task, bundle: Bundle, forced: Sequence[str] = ()
) -> Sentence:
    options, frame = task.options, task.frame
    cap = options.max_length
    if options.max_length_ratio > 0:
        by_source = int(len(tokens) * options.max_length_ratio) + options.max_length_margin
        cap = min(cap, by_source + len(forced))
    return Sentence(
        tokens=(*frame.before, *tokens, *frame.after),
        prefix=(*frame.target_prefix, *forced),
        max_length=min(cap + len(frame.target_prefix), bundle.max_tokens),
        options=options,
    )


def unframed(
    hypothesis: Hypothesis, source: Sequence[str], task: Task, bundle: Bundle
) -> Hypothesis:
    """The hypothesis without the frame's tokens. `source` is the sentence's, also without them."""
    frame = task.frame
    start = len(frame.target_prefix)
    tokens = hypothesis.tokens[start:]
    attention = hypothesis.attention
    if attention is not None:
        attention = attention[start:, len(frame.before) : len(frame.before) + len(source)]
        if task.options.replace_unk and source:
            # The frame is gone by now, so no word of a prompt can be copied.
            tokens = tuple(
                source[weights.argmax()] if token == bundle.unknown_token else token
                for token, weights in zip(tokens, attention, strict=True)
            )
    return replace(hypothesis, tokens=tokens, attention=attention)
