"""The CTranslate2 engine."""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ctranslate2

from translator_server.bundle import Bundle
from translator_server.engines import cuda
from translator_server.engines.base import Batch, Placement
from translator_server.engines.ct2.search import Model, Search
from translator_server.errors import BadRequestError, EngineError, LoadError
from translator_server.messages import Decoding
from translator_server.weights.folder import Folder

# A larger budget adds more memory than speed: 2,048 takes t5-small past 400 MB on two cores.
CPU_BATCH_TOKENS = 1152
CPU_BATCH_ROWS = 64
GPU_BATCH_TOKENS = 16384
GPU_BATCH_ROWS = 256
UNLOAD_SECONDS = 5.0


class CTranslate2Engine:
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        on_cpu = placement.device == "cpu"
        self.batch_tokens = CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS
        self.batch_rows = CPU_BATCH_ROWS if on_cpu else GPU_BATCH_ROWS
        self._device = placement.device
        if not on_cpu:
            cuda.preload_cublas()
        self.spare_workers = 1 if on_cpu else 0
        try:
            args = _translator_args(placement)
            args["inter_threads"] += self.spare_workers
            with _changing(self._device):
                self._translator = ctranslate2.Translator(str(bundle.path), **args)
        except (RuntimeError, ValueError, TypeError, MemoryError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise LoadError(
                f"CTranslate2 cannot open {bundle.path} on {placement.device}: "
                f"{cause}. "
                "Check the folder, 'compute_type' and 'ct2_translator_args'."
            ) from error
        self.workers: int = self._translator.num_translators - self.spare_workers
        # Only OpenNMT's models are raw by default, and they keep OpenNMT-py's scores.
        folder = Folder(bundle.path, str(bundle.path))
        self._model = Model(self._translator, folder, rescores=bundle.text == "raw")
        # This runs at exit too: a worker that drops its callback then would abort the process.
        self._release = weakref.finalize(self, _unload, self._translator, to_cpu=False)

    def check(self, options: Decoding) -> None:
        if dict(options.engine_args).get("use_vmap") and not self._model.folder.has("vmap.txt"):
            raise BadRequestError("'use_vmap' needs a vmap.txt in the model's folder. Add one.")

    def translate(self, batch: Batch) -> None:
        rows = [row for row in range(len(batch.sentences)) if batch.wanted(row)]
        if rows:
            Search(self._model, batch).run(rows)

    def park(self) -> None:
        with _changing(self._device):
            has_left = _unload(self._translator, to_cpu=True)
        if not has_left:
            raise EngineError("CTranslate2 did not let go of the GPU. Try again.")

    def resume(self) -> None:
        with _changing(self._device):
            self._translator.load_model()

    def close(self) -> None:
        with _changing(self._device):
            self._release()
            # Its threads hold cuBLAS's handles and workspaces until it is deleted.
            del self._translator, self._model.translator


@contextmanager
def _changing(device: str) -> Iterator[None]:
    """Wrap each load or unload of weights in this."""
    if device == "cpu":
        yield
        return
    with cuda.EXCLUSIVE:
        try:
            yield
        finally:
            cuda.trim_memory_pool(device)


def _unload(translator: Any, to_cpu: bool) -> bool:
    # CTranslate2 ignores an unload for a moment after it has handed back its last batch.
    deadline = time.monotonic() + UNLOAD_SECONDS
    translator.unload_model(to_cpu=to_cpu)
    while translator.model_is_loaded and time.monotonic() < deadline:
        time.sleep(0.001)
        translator.unload_model(to_cpu=to_cpu)
    return not translator.model_is_loaded


def _translator_args(placement: Placement) -> dict[str, Any]:
    device, _, index = placement.device.partition(":")
    args = dict(placement.args)
    if args.get("inter_threads", 1) < 1:
        raise ValueError("'inter_threads' must be 1 or more")
    # Workers of one thread each beat one worker of many.
    threads = args.get("intra_threads") or max(1, placement.cores // args.get("inter_threads", 1))
    if not args.keys() & {"inter_threads", "intra_threads"}:
        threads = 1
    workers = max(1, placement.cores // threads) if device == "cpu" else 1
    # The placement has the last word on the device and the precision, since a model can be moved.
    return {
        "inter_threads": workers,
        **args,
        "compute_type": placement.compute_type,
        "intra_threads": threads,
        "device": device,
        "device_index": int(index or 0),
    }
