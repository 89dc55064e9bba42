"""The folder that the writer fills and the engine opens: a layout, and a .npy for each tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from translator_server.engines.stepwise.layout import BaseLayout

# This is part of the cache's key. Raise it whenever the files change.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout(BaseLayout):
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
    alignment_layer: int
    alignment_heads: int
