"""The ONNX Runtime engine: it runs the stepwise loop on the CPU."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from translator_server.bundle import Bundle
from translator_server.engines.base import Batch, Placement
from translator_server.engines.onnx.layout import ENCODER, STEP, Layout
from translator_server.engines.onnx.runner import OnnxRunner
from translator_server.engines.onnx.slots import Slots
from translator_server.engines.onnx.sources import Encoded
from translator_server.engines.reference import TOLERANCE, probe_error
from translator_server.engines.stepwise.cpu import CpuEngine
from translator_server.engines.stepwise.layout import PROBE
from translator_server.engines.stepwise.loop import run_batch
from translator_server.errors import UnfitEngineError

# A lone worker with few rows steps on several cores, which takes a second copy of the weights.
WIDE_THREADS = 4
WIDE_ROWS = 4
WIDE_MAX_BYTES = 128 * 2**20


class OnnxEngine(CpuEngine):
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        super().__init__("onnx", placement, ("inter_threads", "intra_threads"))
        self._running: set[OnnxRunner] = set()
        try:
            self._open(bundle.path, placement)
            error = self._probe_error(np.load(bundle.path / PROBE))
        # ONNX Runtime's errors have no base class of their own.
        except Exception as cause:
            raise UnfitEngineError(
                f"ONNX Runtime cannot run {bundle.path}: {cause}. {_remedies(bundle)}"
            ) from cause
        if not error <= TOLERANCE[self.layout.precision]:
            raise UnfitEngineError(
                f"The onnx engine's self-check failed: at {self.layout.precision}, its output is "
                f"{error:.0%} off the float32 result in {bundle.path}. {_remedies(bundle)}"
            )

    def translate(self, batch: Batch) -> None:
        runner = OnnxRunner(self)
        self._running.add(runner)
        try:
            run_batch(runner, batch)
        finally:
            self._running.remove(runner)

    def close(self) -> None:
        self._sessions.clear()

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
        """The sentences must be equally long."""
        ids = [self._source_vocabulary.ids_of(tokens) for tokens in sentences]
        if self.layout.format_version == 1:
            return [self._encode([one])[0] for one in ids]
        return self._encode(ids)

    def step(self, slots: Slots, tokens: Sequence[int]) -> NDArray[np.float32]:
        is_alone = len(self._running) == 1 and len(tokens) <= WIDE_ROWS
        return slots.step(self._sessions["wide" if is_alone else "narrow"], tokens)

    def _open(self, folder: Path, placement: Placement) -> None:
        layout = Layout.load(folder)
        sides = layout.vocabularies(layout.source_vocabulary, layout.target_vocabulary)
        self._source_vocabulary, self.target_vocabulary = sides
        # This frees the second list of a shared vocabulary, which takes megabytes.
        self.layout = layout = replace(layout, source_vocabulary=self._source_vocabulary.tokens)
        step = _session(folder / STEP, self._threads)
        self._sessions = {
            "encoder": _session(folder / ENCODER, self._threads),
            "narrow": step,
            "wide": step,
        }
        wide = min(placement.cores, WIDE_THREADS)
        if not placement.args and wide > 1 and layout.step_bytes <= WIDE_MAX_BYTES:
            self._sessions["wide"] = _session(folder / STEP, wide)

    def _encode(self, ids: Sequence[Sequence[int]]) -> list[Encoded]:
        session = self._sessions["encoder"]
        names = [output.name for output in session.get_outputs()]
        parts = session.run(names, {"tokens": np.array(ids, np.int32)})
        return [dict(zip(names, one, strict=True)) for one in zip(*parts, strict=True)]

    def _probe_error(self, expected: NDArray[np.float32]) -> float:
        """The probe runs alone and as a beam, since one row and several use other kernels."""
        return float(np.max([self._error_in_lanes(lanes, expected) for lanes in (1, 5)]))

    def _error_in_lanes(self, lanes: int, expected: NDArray[np.float32]) -> float:
        slots = Slots(self.layout, 1, lanes)
        source = self.layout.probe_source
        slots.put(0, len(source), self._encode([source])[0])
        errors = []
        for token, logits in zip(self.layout.probe_target, expected, strict=True):
            scores = slots.step(self._sessions["narrow"], [token] * lanes)
            errors.append(probe_error(scores, logits))
        return float(np.mean(errors))


def _remedies(bundle: Bundle) -> str:
    remedies = ["Delete that folder to convert the model again"]
    if bundle.compute_type != "float32":
        remedies.append("set 'compute_type' to float32")
    # Such a model, as Firefox's are, does not run on CTranslate2.
    if not bundle.cpu_only:
        remedies.append("set 'engine' to ctranslate2")
    return f"{', or '.join(remedies)}."


def _session(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # ONNX Runtime would keep a memory plan for every input shape, and gain no speed here.
    options.enable_mem_pattern = False
    # An arena is no faster than malloc here, and would keep the memory of its largest batch.
    options.enable_cpu_mem_arena = False
    # Its errors reach us as exceptions.
    options.log_severity_level = 4
    # Helper threads would otherwise spin on after a step, on a core that others need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
