"""The rules of a search that all engines share."""

import math
from collections.abc import Iterable, Sequence

from translator_server.engines.base import Hypothesis
from translator_server.errors import BadRequestError
from translator_server.messages import Decoding

# The limit on one sentence's lanes times its `max_length`. It allows the widest beam that a request
# may set on the longest sentence of a document.
MAX_SEARCH_TOKENS = 10_240
# The same for `min_length`. It is lower because outputs always reach that length.
MAX_FORCED_TOKENS = 4096
# Parts of the out-of-memory messages of CUDA, C++, ONNX Runtime and torch.
_OUT_OF_MEMORY = (
    "out of memory",
    "alloc_failed",
    "bad_alloc",
    "failed to allocate",
    "can't allocate",
    "not enough memory",
)


def check_cost(options: Decoding, max_length: int) -> None:
    """Refuse a search that could take too much memory and time."""
    for name, length, limit in (
        ("max_length", max_length, MAX_SEARCH_TOKENS),
        ("min_length", min(options.min_length, max_length), MAX_FORCED_TOKENS),
    ):
        if options.lanes * length > limit:
            raise BadRequestError(
                f"{options.lanes} beams of {length} tokens pass the limit of {limit} tokens a "
                f"sentence. Lower beam_size and n_best, or set {name} to {limit // options.lanes}."
            )


def refuse_engine_args(options: Decoding, engine: str) -> None:
    for name, _ in options.engine_args:
        raise BadRequestError(
            f"The {engine} engine has no '{name}'. Remove it from ct2_translate_batch_args."
        )


def check_score(log_probability: float) -> None:
    if math.isnan(log_probability):
        raise ArithmeticError("the model overflowed its precision. Try another compute_type")


def penalised(log_probability: float, tokens: int, options: Decoding) -> float:
    """Apply the length penalty. `tokens` is the length of the output without its last token."""
    length = max(1, tokens + options.length_offset)
    if options.length_penalty == "avg":
        return float(log_probability / length**options.alpha)
    if options.length_penalty == "wu":
        return float(log_probability / ((5 + length) / 6) ** options.alpha)
    return log_probability


def n_best(found: Iterable[Hypothesis], options: Decoding) -> list[Hypothesis]:
    """Rank the hypotheses. If the bans left no token, the list has one empty hypothesis."""
    ranked = sorted(found, key=lambda each: -each.score)
    return ranked[: options.n_best] or [Hypothesis((), 0.0, complete=False)]


def needs_attention(options: Decoding) -> bool:
    """Whether hypotheses must carry their attention. The pipeline replaces unknown tokens by it."""
    return options.attention or options.report_align or options.replace_unk


def banned_tokens(output: Sequence[int], options: Decoding, end: int, unknown: int) -> list[int]:
    """The ids that may not follow the output so far.

    With `block_ngram_repeat` 2, the output a b c a bans b, which would repeat "a b".
    """
    banned = [unknown] if options.ban_unk_token else []
    if len(output) < options.min_length:
        banned.append(end)
    if size := options.block_ngram_repeat:
        starts = range(len(output) - size + 1)
        last = output[len(starts) :]
        banned += (output[i + size - 1] for i in starts if output[i : i + size - 1] == last)
    return banned


def is_out_of_memory(error: BaseException) -> bool:
    """Most libraries raise a plain `RuntimeError` for this, so check the message."""
    message = str(error).lower()
    return isinstance(error, MemoryError) or any(sign in message for sign in _OUT_OF_MEMORY)
