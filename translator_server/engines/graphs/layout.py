"""The folder that the writer fills and the engine opens: a layout, and a .npy for each tensor."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# This is part of the cache's key. Raise it whenever the files change.
FORMAT_VERSION = 1

LAYOUT = "layout.json"
# The float32 logits after each token of the probe's target: [tokens, vocabulary].
PROBE = "probe"


@dataclass(frozen=True)
class Layout:
    """The fields that have a name of `weights.transformer.Transformer` mean the same there."""

    # The file that holds each tensor, without its suffix. Tied tensors share one.
    tensors: Mapping[str, str]
    # These are by "encoder" and "decoder".
    layers: Mapping[str, int]
    heads: Mapping[str, int]
    embedding_scale: Mapping[str, float]
    vocabulary: Mapping[str, Sequence[str]]
    activation: str
    pre_norm: bool
    norm_epsilon: float
    rms_norm: bool
    scale_queries: bool
    output_scale: float
    start_token: str
    end_token: str
    unknown_token: str
    alignment_layer: int
    alignment_heads: int
    # A short input for the encoder and the decoder, as ids.
    probe_source: Sequence[int]
    probe_target: Sequence[int]

    def save(self, folder: Path) -> None:
        (folder / LAYOUT).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        return cls(**json.loads((folder / LAYOUT).read_bytes()))
