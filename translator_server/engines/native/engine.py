"""The native engine: it runs the stepwise loop on the CPU, with a worker for each core."""

from translator_server.bundle import Bundle
from translator_server.engines.base import Batch, Placement
from translator_server.engines.native import chosen_kernels
from translator_server.engines.native.network import Network
from translator_server.engines.native.runner import NativeRunner
from translator_server.engines.stepwise.cpu import CpuEngine
from translator_server.engines.stepwise.loop import run_batch
from translator_server.errors import UnfitEngineError


class NativeEngine(CpuEngine):
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        super().__init__("native", placement, ("inter_threads",))
        try:
            self._network = Network(bundle, chosen_kernels() or "")
        except (ValueError, TypeError, OSError) as error:
            raise UnfitEngineError(
                f"The native engine cannot run {bundle.path}: {error}. Set 'engine' to onnx."
            ) from error

    def translate(self, batch: Batch) -> None:
        run_batch(NativeRunner(self._network), batch)

    def close(self) -> None:
        del self._network
