"""Describes the folder that `writer.py` writes and the ONNX Runtime engine opens."""

from collections.abc import Sequence
from dataclasses import dataclass

from translator_server.engines.stepwise.layout import BaseLayout

# This is part of the cache's key. Raise it whenever the files or the graphs change.
FORMAT_VERSION = 3
# Entries of these formats still open. One is used only where a new one cannot be made.
OLDER_VERSIONS = (1,)

ENCODER = "encoder.onnx"
STEP = "step.onnx"
# Both graphs keep their large constants in this file.
WEIGHTS = "weights.bin"

# The encoder gives sources in parts of [sentences, layers, heads, ., .], and the step reads each
# layer of a part as NAME_LAYER. These parts have an axis for the source's tokens.
TOKEN_AXES = {"keys": -1, "values": -2, "offsets": -1}
# The offsets are added to the attention scores. Past a source's end they are this, which hides it.
HIDDEN = -1e30


@dataclass(frozen=True)
class Layout(BaseLayout):
    precision: str
    # These three describe the decoder. The head size includes its padding.
    layers: int
    heads: int
    head_size: int
    # The step graph's weights take this many bytes.
    step_bytes: int
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
    # A recurrent decoder has a state of this size in each layer, and no cache of its own tokens.
    state_size: int = 0
    format_version: int = 1
