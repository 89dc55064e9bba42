"""The functions of `kernels/module.c`. Each raises `ValueError` for input that does not fit."""

from collections.abc import Sequence
from typing import NewType

import numpy as np
from numpy.typing import NDArray

Model = NewType("Model", object)
# Only one thread at a time may decode a sentence.
Sentence = NewType("Sentence", object)
_Floats = NDArray[np.float32]
# The fields of a `Row` in network.h: source, state, token, position, steps, attention, all_scores.
Row = tuple[Sentence, _Floats, int, int, int, _Floats | None, _Floats | None]

def supported() -> list[str]:
    """Name the kernels that this CPU can run, fastest first."""

def open_model(
    kernels: str, weights: NDArray[np.uint8], shape: Sequence[object], has_shortlist: bool, /
) -> Model:
    """The model reads `weights` in place. `shape` is a `layout.Shape`."""

def new_sentence(model: Model, source: list[int], candidates: bytes | None, /) -> Sentence:
    """`candidates` has int32 ids, which may repeat. None stands for the whole vocabulary."""

def decode(model: Model, rows: tuple[Row, ...], /) -> list[tuple[bytes, bytes]]:
    """Encode the new sentences, and decode greedily, all without the GIL.

    A row stops after its steps, or at the end token. Returns each row's int32 tokens and their
    float32 log-probabilities, and updates its arrays in place.
    """
