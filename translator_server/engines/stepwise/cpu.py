"""What the stepwise engines for the CPU share: see `base.Engine`."""

from collections.abc import Collection

from translator_server.engines.base import Placement
from translator_server.engines.rules import refuse_engine_args
from translator_server.errors import LoadError
from translator_server.messages import Decoding


class CpuEngine:
    # A batch starts with one sentence, and takes the others in as it runs.
    batch_tokens = batch_rows = 1

    def __init__(self, name: str, placement: Placement, thread_args: Collection[str]) -> None:
        """`thread_args` are the `ct2_translator_args` that the engine has."""
        if placement.device != "cpu":
            raise LoadError(
                f"The {name} engine runs on the CPU only, not on {placement.device}. "
                "Set 'device' to 'cpu', or remove 'engine'."
            )
        for key, count in placement.args.items():
            if key not in thread_args:
                raise LoadError(
                    f"The {name} engine has no '{key}'. Remove it from 'ct2_translator_args'."
                )
            if count and not (isinstance(count, int) and count > 0):
                raise LoadError(f"'{key}' in 'ct2_translator_args' must be 1 or more.")
        self._name = name
        self._threads: int = placement.args.get("intra_threads") or 1
        default_workers = max(1, placement.cores // self._threads)
        self.workers: int = placement.args.get("inter_threads") or default_workers
        # A large batch pauses between two steps while a small one has its core.
        self.spare_workers = self.workers

    def check(self, options: Decoding) -> None:
        refuse_engine_args(options, self._name)

    def park(self) -> None:
        """Nothing is on a GPU."""

    resume = park
