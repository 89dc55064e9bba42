"""Describes the folder that `writer.py` writes and the native engine opens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from translator_server.engines.stepwise.layout import BaseLayout

# This is part of the cache's key. Raise it whenever the files change.
FORMAT_VERSION = 1

WEIGHTS = "weights.bin"


class Shape(NamedTuple):
    """All that the kernels need to find each array in the file of weights."""

    width: int
    heads: int
    max_positions: int
    alignment_layer: int
    end_token: int
    # Each has the size of its vocabulary, its layers, and the width inside a feed-forward block.
    encoder: Sequence[int]
    decoder: Sequence[int]
    # Whether the decoder's embeddings are also the encoder's, and the output layer.
    ties_source: bool
    ties_output: bool


@dataclass(frozen=True)
class Layout(BaseLayout):
    # The fields of a `Shape`.
    shape: Sequence[Any]
    activation: str
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
