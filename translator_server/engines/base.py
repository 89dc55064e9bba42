"""What an engine is: tokens in, hypotheses out, on one device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from translator_server.messages import Decoding

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Sentence:
    # All that the encoder reads: prompt, language tag and end token included.
    tokens: tuple[str, ...]
    # Forced start of the output.
    prefix: tuple[str, ...]
    # This sentence's own cap on output tokens, counting the prefix and the end token.
    max_length: int
    options: Decoding


@dataclass(frozen=True, slots=True)
class Hypothesis:
    # With the forced prefix, without the end token.
    tokens: tuple[str, ...]
    # The summed log-probability, end token included, under the options' length penalty.
    score: float
    # False if it was cut at `max_length`.
    complete: bool = True
    # One row for each of `tokens`, one column for each of the sentence's tokens.
    attention: "NDArray[Any] | None" = None


class Batch(Protocol):
    """Sentences with equal options, and the way back to those who wait for them."""

    @property
    def sentences(self) -> Sequence[Sentence]:
        """The first rows, numbered from 0."""

    def finish(self, row: int, hypotheses: Sequence[Hypothesis]) -> None:
        """Hand back a row's n-best list, as early as possible. Any thread may call this."""

    def wanted(self, row: int) -> bool:
        """False once nobody waits for the row, which the engine may then leave unfinished."""

    def urgent(self, row: int) -> bool:
        """Whether the row is of a small request, which an engine may serve ahead of the others."""

    def refill(self, rows: int, urgent_only: bool = False) -> Mapping[int, Sentence]:
        """Up to `rows` more sentences by row number, for an engine that can add them midway."""


@dataclass(frozen=True)
class Placement:
    """Where and how weights run. Models with equal weights and placement share one copy."""

    # "cpu" or "cuda:N".
    device: str
    compute_type: str
    cores: int
    # `ct2_translator_args`.
    args: Mapping[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    """Built as `Engine(bundle, placement)`, which raises `LoadError` if it cannot be."""

    # How many threads may be in `translate` at once.
    workers: int
    # Whether one more may be, for small requests, while all of those are busy with large ones.
    spare_worker: bool
    # A batch's budget: padded source tokens, each counted (1 + beam size) / 2 times.
    batch_tokens: int

    def check(self, options: Decoding) -> None:
        """Raise `BadRequestError`, naming the option, for one that this engine cannot honour."""

    def translate(self, batch: Batch) -> None:
        """Finish each wanted row. Raises `MemoryError` where a smaller batch could succeed."""

    def park(self) -> None:
        """Move the weights from the GPU to RAM. Called only on an idle GPU engine."""

    def resume(self) -> None:
        """Undo `park`."""

    def close(self) -> None:
        """Free the weights. Called only when idle."""


def penalised(log_probability: float, tokens: int, options: Decoding) -> float:
    """The score of a hypothesis of `tokens` tokens, not counting its end token."""
    length = max(1, tokens + options.length_offset)
    if options.length_penalty == "avg":
        return float(log_probability / length**options.alpha)
    if options.length_penalty == "wu":
        return float(log_probability / ((5 + length) / 6) ** options.alpha)
    return log_probability
