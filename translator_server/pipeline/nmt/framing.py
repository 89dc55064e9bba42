"""Puts a frame around a sentence's tokens, and takes it off the model's answer.

A frame tells the model what to do. T5 reads `▁Hi` as `▁translate ▁English ▁to ▁German : ▁Hi </s>`.
"""

from collections.abc import Callable, Iterator, Sequence

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.engines.rules import check_cost
from translator_server.pipeline.segments import Task

# A `Decode` queues all its sentences at once. Its iterator then waits for each n-best list, in
# order, and raises once the request should stop.
Decode = Callable[[Sequence[Sentence]], Iterator[Sequence[Hypothesis]]]

# An item that sets one of these is held to the limits on a search's cost. A config is not.
_COSTLY_OPTIONS = frozenset(("beam_size", "n_best", "min_length", "max_length", "max_length_ratio"))
_ALWAYS_TOKENIZED_CHARACTERS = 50_000
_MAX_CHARACTERS_PER_TOKEN = 40


def start_of(text: str, tokens: int) -> str:
    """Return as much of a text as may be needed for this many tokens.

    A tokenizer takes seconds, and a hundred times the memory, for megabytes of text.
    """
    return text[: max(_ALWAYS_TOKENIZED_CHARACTERS, tokens * _MAX_CHARACTERS_PER_TOKEN)]


def max_text_tokens(bundle: Bundle, task: Task) -> int:
    """Return how many tokens of text fit in one sentence beside the frame."""
    frame = bundle.frame(task.source, task.target)
    return bundle.max_tokens - len(frame.before) - len(frame.after)


def framed(
    tokens: Sequence[str], task: Task, bundle: Bundle, forced: Sequence[str] = ()
) -> Sentence:
    """Build the engine's input. The translation must start with the `forced` tokens."""
    options, frame = task.options, bundle.frame(task.source, task.target)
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
    frame = bundle.frame(task.source, task.target)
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
