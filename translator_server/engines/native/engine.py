"""The native engine: it runs the stepwise loop on the CPU, with a worker for each core."""

from translator_server.bundle import Bundle
from translator_server.engines.base import Batch, Placement
from translator_server.engines.native import chosen_kernels
from translator_server.engines.native.network import Network
from translator_server.engines.native.runner import NativeRunner
from translator_server.engines.reference import TOLERANCE
from translator_server.engines.stepwise.loop import run_batch
from translator_server.errors import BadRequestError, EngineError, LoadError, UnfitEngineError
from translator_server.messages import Decoding


class NativeEngine:
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        if others := sorted(placement.args.keys() - {"inter_threads"}):
            raise LoadError(
                f"The native engine has no '{others[0]}'. Remove it from 'ct2_translator_args'."
            )
        self.workers: int = placement.args.get("inter_threads") or placement.cores
        # A large batch pauses between two calls while a small one has its core.
        self.spare_workers = self.workers
        # A batch starts with one sentence, and takes the others in as it runs.
        self.batch_tokens = self.batch_rows = 1
        try:
            self._network = Network(bundle, chosen_kernels() or "")
            if not self._network.error <= TOLERANCE["int8"]:
                raise ValueError(
                    f"its self-check is {self._network.error:.0%} off float32's result"
                )
        except (ValueError, TypeError, OSError) as error:
            raise UnfitEngineError(
                f"The native engine cannot run {bundle.path}: {error}. Set 'engine' to onnx."
            ) from error

    def check(self, options: Decoding) -> None:
        for name, _ in options.engine_args:
            raise BadRequestError(
                f"The native engine has no '{name}'. Remove it from ct2_translate_batch_args."
            )

    def translate(self, batch: Batch) -> None:
        run_batch(NativeRunner(self._network), batch)

    def park(self) -> None:
        raise EngineError("The native engine holds nothing on a GPU.")

    resume = park

    def close(self) -> None:
        del self._network
