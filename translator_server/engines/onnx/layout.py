"""The folder that `onnx_graphs` writes and the ONNX Runtime engine opens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Part of the cache's key. Raise it whenever the files or the graphs change.
FORMAT_VERSION = 1

ENCODER = "encoder.onnx"
STEP = "step.onnx"
WEIGHTS = "weights.bin"
# The float32 logits for the probe: [target tokens, vocabulary].
PROBE = "probe.npy"
LAYOUT = "layout.json"


@dataclass(frozen=True)
class Layout:
    precision: str
    # Of the decoder.
    layers: int
    heads: int
    head_size: int
    step_bytes: int
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
    start_token: str
    end_token: str
    unknown_token: str
    # A short input for the encoder and the decoder, as ids.
    probe_source: Sequence[int]
    probe_target: Sequence[int]

    def save(self, folder: Path) -> None:
        (folder / LAYOUT).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        return cls(**json.loads((folder / LAYOUT).read_bytes()))
