"""What an engine is: it takes tokens and gives hypotheses, on one device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from translator_server.messages import Decoding

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Sentence:
    """One input to an engine. It holds all that the result depends on."""

    # All that the encoder reads, with the prompt, the language tag and the end token.
    tokens: tuple[str, ...]
    # The output is forced to start with these.
    prefix: tuple[str, ...]
    # The most tokens in the output, counting the prefix and the end token.
    max_length: int
    # These take longer to hash than the tokens do, and seldom tell two sentences apart.
    options: Decoding = field(hash=False)


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One output of an engine."""

    # These include the forced prefix, but not the end token.
    tokens: tuple[str, ...]
    # The summed log-probability, with the end token's, under the options' length penalty.
    score: float
    # False if the output was cut at `max_length`.
    complete: bool = True
    # It has a row for each of `tokens`, and a column for each of the sentence's tokens.
    attention: "NDArray[Any] | None" = None


class Batch(Protocol):
    """Sentences, and the way back to the requests that wait for them.

    Each sentence is a row, and is known by its row number.
    """

    @property
    def sentences(self) -> Sequence[Sentence]:
        """The rows that the batch starts with, numbered from 0. Their options are equal."""

    def finish(self, row: int, hypotheses: Sequence[Hypothesis]) -> None:
        """Hand back a row's n-best list, as early as possible. Any thread may call this."""

    def wanted(self, row: int) -> bool:
        """False once nobody waits for the row. The engine may then leave it unfinished."""

    def refill(self, lanes: int) -> Mapping[int, Sentence]:
        """Take waiting sentences, by row number, until they fill or just exceed `lanes`.

        An engine that can add rows midway calls this before each step, even if it has no room.
        The call blocks while small requests are using this batch's core.
        """


@dataclass(frozen=True)
class Placement:
    """Where and how weights run. Models with equal weights and placement share one copy."""

    # "cpu" or "cuda:N".
    device: str
    compute_type: str
    cores: int
    # The config's `ct2_translator_args`.
    args: Mapping[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    """An engine is built as `Engine(bundle, placement)`, which may raise `LoadError`."""

    # How many threads in `translate` keep its device busy.
    workers: int
    # Extra threads, which let a small request start at once while large ones run.
    spare_workers: int
    # A new batch's budget, in padded source tokens: see `scheduling.policy`.
    batch_tokens: int
    # The most sentences that a batch starts with.
    batch_rows: int

    def check(self, options: Decoding) -> None:
        """Raise `BadRequestError`, naming the option, if this engine cannot honour one."""

    def translate(self, batch: Batch) -> None:
        """Finish each wanted row. If this runs out of memory, it is tried with smaller batches."""

    def park(self) -> None:
        """Move the weights from the GPU to RAM. This is called only on an idle GPU engine."""

    def resume(self) -> None:
        """Undo `park`."""

    def close(self) -> None:
        """Free the weights. This is called only on an idle engine."""
