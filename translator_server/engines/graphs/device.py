"""Runs the network's functions on one device: as a CUDA graph where there is one, else eagerly.

A decoder step is about a hundred small kernels, and launching them costs more than running them.
A graph launches them all with one call, which also copies its input in and its result out. So the
worker gives up the GIL, and waits to get it back, only twice for each graph.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from translator_server.engines import cuda

Function = Callable[[Tensor], Tensor | None]


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    # These are views of pinned memory, which the graph reads and writes.
    inputs: NDArray[Any]
    result: NDArray[Any] | None


@cache
def _stream(device: str) -> torch.cuda.Stream:
    """All models share a device's one stream, as torch keeps cuBLAS's workspace with a stream."""
    # cuDNN would plan for each new shape, which takes longer than hundreds of steps.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@contextmanager
def _own_workspace() -> Iterator[None]:
    """Make a capture take cuBLAS's workspace from its own pool, as torch's compiler does.

    Otherwise all graphs on a stream share one, which torch frees with the first model to leave.
    """
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_gpu = name != "cpu"
        self._graphs: dict[Hashable, _Graph] = {}
        self._pool: Any = None

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Make this device, and its stream, the calling thread's."""
        stream = torch.cuda.stream(_stream(self.name)) if self.is_gpu else nullcontext()
        with stream, torch.inference_mode():
            yield

    def capture(self, key: Hashable, function: Function, example: NDArray[Any]) -> None:
        """Record a function for inputs of the example's shape. It is run on the example once."""
        inputs = torch.from_numpy(example).pin_memory()
        graph = torch.cuda.CUDAGraph()
        with cuda.EXCLUSIVE:
            # This run loads the kernels and makes cuBLAS's handle, which a capture must not do.
            trial = function(inputs.to(self.name))
            result = None if trial is None else torch.empty(trial.shape, pin_memory=True)
            # The graphs run one at a time, so they can share their scratch memory.
            self._pool = self._pool or torch.cuda.graph_pool_handle()
            with _own_workspace():
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    found = function(inputs.to(self.name, non_blocking=True))
                    if result is not None and found is not None:
                        result.copy_(found, non_blocking=True)
                finally:
                    graph.capture_end()
        self._graphs[key] = _Graph(
            graph, inputs.numpy(), None if result is None else result.numpy()
        )

    def run(self, key: Hashable, function: Function, inputs: NDArray[Any]) -> NDArray[Any] | None:
        """Return the function's result, which holds until the next call with this key.

        A function with no result is not waited for. Run one that has a result before it runs again.
        """
        recorded = self._graphs.get(key)
        if recorded is None:
            with self.exclusively():
                found = function(torch.from_numpy(inputs).to(self.name))
                return None if found is None else found.cpu().numpy()
        recorded.inputs[:] = inputs
        with cuda.EXCLUSIVE:
            recorded.graph.replay()
            if recorded.result is None:
                return None
            finished = _stream(self.name).record_event()
        finished.synchronize()
        return recorded.result

    def exclusively(self) -> Any:
        """Use the stream only under this lock: another model's capture would record the work."""
        return cuda.EXCLUSIVE if self.is_gpu else nullcontext()

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.name)[0]

    def drop_graphs(self) -> None:
        self._graphs = {}
        self._pool = None
