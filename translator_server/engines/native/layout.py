"""Describes the folder that `writer.py` writes and the native engine opens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# This is part of the cache's key. Raise it whenever the files change.
FORMAT_VERSION = 1

WEIGHTS = "weights.bin"
# This file holds the probe's float32 logits, as [target tokens, vocabulary].
PROBE = "probe.npy"
LAYOUT = "layout.json"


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
class Layout:
    """The fields that have a name of `weights.transformer.Transformer` mean the same there."""

    shape: Shape
    activation: str
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
    start_token: str
    end_token: str
    unknown_token: str
    # The probe gives these token ids to the encoder and to the decoder.
    probe_source: list[int]
    probe_target: list[int]

    def save(self, folder: Path) -> None:
        (folder / LAYOUT).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        fields = json.loads((folder / LAYOUT).read_bytes())
        return cls(**fields | {"shape": Shape(*fields["shape"])})
