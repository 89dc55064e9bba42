"""What the registry needs of a model, whether it runs in this process or on Ray."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from translator_server.config.schema import Limits, ModelConfig
from translator_server.messages import Call, Item, Languages, Piece

State = Literal["unloaded", "loading", "ready", "parked", "failed"]


@dataclass(frozen=True)
class Status:
    state: State
    device: str
    engine: str | None
    # Why the last load failed.
    error: str | None = None
    # Sentences waiting now, and sentences translated since the start.
    queued: int = 0
    translated: int = 0
    replicas: int | None = None


class Model(Protocol):
    # The model's name in metrics. A clone has its parent's, which keeps their number bounded.
    label: str

    @property
    def config(self) -> ModelConfig: ...

    @property
    def loaded(self) -> bool: ...

    def status(self) -> Status:
        """Never waits for a load or a translation."""

    def languages(self) -> Languages:
        """Known without loading the weights."""

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        """Loads if need be. Closing the generator drops the work that is left."""

    def load(self, call: Call | None = None) -> None:
        """Return once the model is warm, or raise the reason why it is not."""

    def reload(self, config: ModelConfig | None = None) -> None:
        """Swap to a new config, or else to the weights as they are now. On failure, serve on."""

    def successor(self, config: ModelConfig) -> "Model":
        """A model to take this one's place, warm if this one is. It may be this one, changed."""

    def unload(self) -> None:
        """Let go of the weights at once. Requests under way finish on them."""

    def to_cpu(self, stay: bool = False) -> None:
        """Free the GPU until the next request or, with `stay`, serve from the CPU."""

    def to_gpu(self, device: int | None = None) -> None: ...

    def clone(self, config: ModelConfig) -> "Model":
        """An unloaded model that shares what it can with this one."""

    def sweep(self) -> None:
        """Act on the idle timeout, if it has passed."""

    def close(self) -> None:
        """Unload for good. A request that has already chosen this model is still answered."""


class Backend(Protocol):
    """Where models run."""

    limits: Limits

    def model(self, config: ModelConfig) -> Model: ...

    def check(self, config: ModelConfig) -> list[str]:
        """What is wrong with an entry, as far as that shows without loading it."""

    def close(self) -> None:
        """Called before the models are closed, so that what other servers share can stay."""
