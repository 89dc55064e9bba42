"""What the registry needs of a model, and of the backend that makes it.

The defaults suit a model with no weights of its own, which is always ready and has nothing to move.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from translator_server.catalogue import from_config_alone
from translator_server.config.schema import Limits, ModelConfig
from translator_server.errors import ConflictError
from translator_server.messages import Call, Item, Piece
from translator_server.models.inspector import Inspector
from translator_server.telemetry.meter import Meter

State = Literal["unloaded", "loading", "ready", "parked", "failed"]


@dataclass(frozen=True)
class Status:
    state: State
    device: str
    engine: str | None
    # Why the last load failed.
    error: str | None = None
    # The sentences that wait now, and those translated since the start.
    queued: int = 0
    translated: int = 0
    replicas: int | None = None


class Model(ABC):
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.meter = Meter(config.label)
        self.inspector = Inspector(
            config, lambda config, _: replace(from_config_alone(config), complete=True)
        )

    @abstractmethod
    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        """Load if need be, and translate. Closing the generator drops the work that is left."""

    @property
    def label(self) -> str:
        """The model's name in logs and metrics. A clone has its parent's."""
        return self.meter.label

    @property
    def loaded(self) -> bool:
        return self.status().state == "ready"

    def status(self) -> Status:
        """Report the present state. This never waits, and reads no file."""
        return Status("ready", "cpu", self.inspector.latest.engine, translated=self.meter.sentences)

    def load(self, call: Call | None = None) -> None:
        """Return once the model is warm, or raise the reason why it is not."""

    def reload(self, config: ModelConfig | None = None) -> None:
        """Swap to a new config, or else read the weights again. On a failure, the old serves on."""

    def successor(self, config: ModelConfig) -> "Model":
        """Return a model with a new config, in this one's state. It may be this one, changed."""
        return type(self)(config)

    def clone(self, config: ModelConfig) -> "Model":
        """Return an unloaded model that shares what it can with this one."""
        clone = self.successor(config)
        clone.meter.label = self.label
        return clone

    def unload(self) -> None:
        """Let go of the weights at once. Requests that are under way finish on them."""

    def to_cpu(self, stay: bool = False) -> None:
        """Free the GPU until the next request or, with `stay`, serve from the CPU."""
        raise ConflictError(f"Model {self.config.label} has no weights here to move.")

    def to_gpu(self, device: int | None = None) -> None:
        """Serve from a GPU. On a failure, the model serves on where it is."""
        raise ConflictError(f"Model {self.config.label} has no weights here to move.")

    def sweep(self) -> None:
        """Act on the idle timeout, if it has passed. The registry calls this twice a second."""

    def close(self) -> None:
        """Unload for good. A request that has already chosen this model is still answered."""


class Backend(ABC):
    """Where models run. Each model goes to the first of the server's backends that claims it."""

    @abstractmethod
    def model(self, config: ModelConfig) -> Model:
        """Return a new, unloaded model."""

    def claims(self, config: ModelConfig) -> bool:
        return True

    def check(self, config: ModelConfig) -> list[str]:
        """List what is wrong with an entry, as far as that shows without weights or a network."""
        return []

    def set_limits(self, limits: Limits) -> None:
        """This is called at the start, and at each reload."""

    def close(self) -> None:
        """This is called before the models are closed, so that what others share can stay up."""
