"""Writes a Firefox model as one file of arrays, in the order in which `kernels/module.c` reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from translator_server.engines.native.layout import WEIGHTS, Layout, Shape
from translator_server.engines.reference import write_probe
from translator_server.weights.transformer import Array, Linear, Norm, Ssru, Stack, Transformer

# These are explained in kernels/network.h.
BLOCK, PANEL, QUAD = 64, 16, 4


def write_native(model: Transformer, folder: Path, compute_type: str) -> None:
    shape = _shape(model)
    with (folder / WEIGHTS).open("wb") as file:
        for array in _arrays(model, shape):
            file.write((array.astype(np.float32) if array.dtype.kind == "f" else array).tobytes())
            file.write(bytes(-file.tell() % BLOCK))
    Layout(
        **write_probe(model, folder),
        shape=shape,
        activation=model.activation,
        source_vocabulary=list(model.encoder.vocabulary),
        target_vocabulary=list(model.decoder.vocabulary),
    ).save(folder)


def _shape(model: Transformer) -> Shape:
    def sizes(stack: Stack) -> tuple[int, int, int]:
        inner = stack.layers[0].feed_forward.inner
        return len(stack.embeddings), len(stack.layers), len(inner.weight)

    encoder, decoder = model.encoder, model.decoder
    assert decoder.positions is not None
    # The decoder's table has one more row than the encoder's, for its start token.
    shared_rows = decoder.embeddings[: len(encoder.embeddings)]
    return Shape(
        width=decoder.embeddings.shape[1],
        heads=decoder.heads,
        max_positions=len(decoder.positions),
        alignment_layer=model.alignment_layer % len(decoder.layers),
        end_token=decoder.vocabulary.index(model.end_token),
        encoder=sizes(encoder),
        decoder=sizes(decoder),
        ties_source=np.array_equal(encoder.embeddings, shared_rows),
        ties_output=model.projection.weight is decoder.embeddings,
    )


def _arrays(model: Transformer, shape: Shape) -> Iterator[Array]:
    assert model.decoder.positions is not None
    yield model.decoder.positions
    yield from _linear(model.projection)
    if not shape.ties_output:
        yield from _linear(Linear(model.decoder.embeddings))
    if not shape.ties_source:
        yield from _linear(Linear(model.encoder.embeddings))
    for layer in (*model.encoder.layers, *model.decoder.layers):
        own, feed_forward = layer.self_attention, layer.feed_forward
        if isinstance(own, Ssru):
            yield from _block(own.norm, own.candidate, own.forget)
        block = layer.cross_attention or own
        assert not isinstance(block, Ssru)
        yield from _block(block.norm, block.query, block.key, block.value, block.output)
        yield from _block(feed_forward.norm, feed_forward.inner, feed_forward.outer)


def _block(norm: Norm, *linears: Linear) -> Iterator[Array]:
    for linear in linears:
        integers, *others = _linear(linear)
        # Padding changes only a shape that the kernels refuse, which they can then say at load.
        integers = np.pad(integers, [(0, -size % BLOCK) for size in integers.shape])
        yield integers.reshape(len(integers) // PANEL, PANEL, -1, QUAD).swapaxes(1, 2)
        yield from others
    yield norm.weight
    yield _bias(norm)


def _linear(linear: Linear) -> tuple[Array, Array, Array, Array]:
    """Return the bytes, and each output's step, offset and bias: see kernels/network.h.

    Marian rounds a whole matrix by its peak, so most rows get their own bytes back. Only a row in
    which two neighbours add up to too much takes a larger step.
    """
    weight = linear.weight
    step = max(np.abs(weight).max(), 1e-12) / 127
    pair_peaks = np.abs(weight[:, :-1:2] + weight[:, 1::2]).max(axis=1)
    # Rounding may add 1 to a pair, which brings it to the limit of 128.
    steps = np.maximum(step, pair_peaks / 127)
    integers = np.rint(weight / steps[:, None]).astype(np.int8)
    return integers, steps, -128 * integers.sum(axis=1, dtype=np.int32), _bias(linear)


def _bias(part: Linear | Norm) -> Array:
    return np.zeros(len(part.weight)) if part.bias is None else part.bias
