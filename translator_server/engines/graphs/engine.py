"""The cuda-graphs engine. On a CPU it runs the same code eagerly, which is how it is tested."""

import traceback
from pathlib import Path

import numpy as np
import torch

from translator_server.bundle import Bundle
from translator_server.engines.base import Batch, Placement, Sentence
from translator_server.engines.graphs.device import Device
from translator_server.engines.graphs.layout import Layout
from translator_server.engines.graphs.network import Network
from translator_server.engines.graphs.runner import ENCODER_ROWS, ROWS, GraphRunner, capture_graphs
from translator_server.engines.reference import TOLERANCE, probe_error
from translator_server.engines.rules import refuse_engine_args
from translator_server.engines.stepwise.layout import PROBE
from translator_server.engines.stepwise.loop import run_batch
from translator_server.engines.stepwise.search import Greedy
from translator_server.engines.torch_support import dtype, return_gpu_memory
from translator_server.errors import BadRequestError, LoadError
from translator_server.messages import Decoding

# The cache has this many cells on a GPU, which is about 180 sentences of news. It takes no more
# than this share of the card's free memory.
GPU_CELLS = 32_768
SHARE_OF_FREE_MEMORY = 0.25
CPU_CELLS = 4096
# The cache and the graphs take far more than a small model's weights. So a model that would leave
# less than this free goes to its fallback, and many models still fit on one card.
MIN_FREE_BYTES = 4 * 2**30
# This is the widest beam that a request may ask for. A wider one could outgrow the cache.
MAX_LANES = 32


class GraphEngine:
    workers = 1
    # No spare worker is needed, as a running batch takes small requests in.
    spare_workers = 0
    # A batch starts with few rows, so that the others can still be reordered in the queue.
    batch_tokens = 1024
    batch_rows = ENCODER_ROWS[-1]

    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        if placement.args:
            raise LoadError("The cuda-graphs engine takes no 'ct2_translator_args'. Remove them.")
        self._device = Device(placement.device)
        self._cores = placement.cores
        may_decline = self._device.is_gpu and bundle.fallback_engine
        if may_decline and self._device.free_bytes() - bundle.weight_bytes < MIN_FREE_BYTES:
            raise LoadError("The card has too little free memory for CUDA graphs.")
        try:
            layout = Layout.load(bundle.path)
            self._network = Network(bundle.path, layout, dtype(placement.compute_type))
        except (OSError, ValueError, TypeError) as error:
            raise LoadError(f"Cannot read {bundle.path}: {error}. Delete that folder.") from error
        sides = layout.vocabulary
        self._source, self._target = layout.vocabularies(sides["encoder"], sides["decoder"])
        try:
            self.resume()
            self._check_itself(bundle.path, placement.compute_type)
        except BaseException:
            self.close()
            raise

    def check(self, options: Decoding) -> None:
        refuse_engine_args(options, "cuda-graphs")
        if options.lanes > MAX_LANES:
            raise BadRequestError(
                f"The cuda-graphs engine takes a beam_size of {MAX_LANES} at most. "
                "Lower it, or set the model's 'engine' to ctranslate2."
            )

    def translate(self, batch: Batch) -> None:
        torch.set_num_threads(self._cores)
        with self._device.selected():
            run_batch(self._new_runner(), batch)

    def park(self) -> None:
        with self._device.selected(), self._device.exclusively():
            self._device.drop_graphs()
            self._network.park()
        return_gpu_memory()

    def resume(self) -> None:
        try:
            self._move_and_record()
        except Exception as error:
            # The frames hold views of the cache, which would keep it on the card.
            traceback.clear_frames(error.__traceback__)
            self.park()
            raise
        # The trial runs before the captures have left scratch memory in torch's cache.
        return_gpu_memory()

    def close(self) -> None:
        with self._device.exclusively():
            self._device.drop_graphs()
            self._network.free()
        return_gpu_memory()

    def _move_and_record(self) -> None:
        device = self._device
        with device.selected():
            with device.exclusively():
                self._cells = self._cells_that_fit()
                self._network.to_device(device.name, self._cells, ROWS)
            if device.is_gpu:
                capture_graphs(self._network, device)

    def _cells_that_fit(self) -> int:
        if not self._device.is_gpu:
            return CPU_CELLS
        allowed_bytes = int(self._device.free_bytes() * SHARE_OF_FREE_MEMORY)
        return min(GPU_CELLS, allowed_bytes // self._network.cell_bytes)

    def _new_runner(self) -> GraphRunner:
        return GraphRunner(self._network, self._device, self._source, self._target, self._cells)

    def _check_itself(self, folder: Path, compute_type: str) -> None:
        """Force the probe through the graphs, and compare each step's scores with float32's."""
        layout = self._network.layout
        source = tuple(self._source.tokens[token] for token in layout.probe_source)
        forced = tuple(self._target.tokens[token] for token in layout.probe_target[1:])
        # With this option, the device takes one step at a time and keeps all its scores.
        options = Decoding(block_ngram_repeat=len(forced) + 2)
        runner = self._new_runner()
        runner.add(Greedy(Sentence(source, forced, len(forced) + 1, options), self._target))
        errors = []
        with self._device.selected():
            for expected in np.load(folder / PROBE):
                runner.step()
                with self._device.exclusively():
                    ((ids, scores),) = self._network.candidates(slice(0, 1), len(expected))
                errors.append(probe_error(scores[None], expected[ids]))
        if not (error := float(np.mean(errors))) <= TOLERANCE[compute_type]:
            raise LoadError(
                f"The cuda-graphs engine's self-check failed: at {compute_type}, its output is "
                f"{error:.0%} off the float32 result in {folder}. Set 'compute_type' to float32, "
                "or 'engine' to ctranslate2."
            )
