"""Describes the folder that `writer.py` writes and the ONNX Runtime engine opens.

The probe is one short input whose right result is saved with the graphs. The engine runs it at
every load, to find out whether this machine computes the graphs correctly.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# This is part of the cache's key. Raise it whenever the files or the graphs change.
FORMAT_VERSION = 3
# Entries of these formats still open. One is used only where a new one cannot be made.
OLDER_VERSIONS = (1,)

ENCODER = "encoder.onnx"
STEP = "step.onnx"
# Both graphs keep their large constants in this file.
WEIGHTS = "weights.bin"
# This file holds the probe's float32 logits, as [target tokens, vocabulary].
PROBE = "probe.npy"
LAYOUT = "layout.json"

# The encoder gives sources in parts of [sentences, layers, heads, ., .], and the step reads each
# layer of a part as NAME_LAYER. These parts have an axis for the source's tokens.
TOKEN_AXES = {"keys": -1, "values": -2, "offsets": -1}
# The offsets are added to the attention scores. Past a source's end they are this, which hides it.
HIDDEN = -1e30


@dataclass(frozen=True)
class Layout:
    """What the engine must know about the graphs. The fields' names are the keys of the file."""

    precision: str
    # These three describe the decoder. The head size includes its padding.
    layers: int
    heads: int
    head_size: int
    # The step graph's weights take this many bytes.
    step_bytes: int
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
    start_token: str
    end_token: str
    unknown_token: str
    # The probe gives these token ids to the encoder and to the decoder.
    probe_source: Sequence[int]
    probe_target: Sequence[int]
    # A recurrent decoder has a state of this size in each layer, and no cache of its own tokens.
    state_size: int = 0
    format_version: int = 1

    def save(self, folder: Path) -> None:
        (folder / LAYOUT).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        return cls(**json.loads((folder / LAYOUT).read_bytes()))
