"""Writes a Transformer as the tensors that `network.py` reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from translator_server.engines.graphs.layout import Layout
from translator_server.engines.reference import relative_bias, write_probe
from translator_server.errors import LoadError
from translator_server.weights.transformer import (
    Array,
    Attention,
    Linear,
    Norm,
    Stack,
    Transformer,
    fused,
)

Tensors = Iterator[tuple[str, Array | None]]


def write_graphs(model: Transformer, folder: Path, precision: str) -> None:
    """`precision` is "float16" or "float32"."""
    first = model.encoder.layers[0].self_attention
    if isinstance(first, Attention) and first.relative_keys is not None:
        raise LoadError("The cuda-graphs engine lacks Shaw's relative positions. Remove 'engine'.")
    files: dict[str, str] = {}
    embeddings: dict[str, Array] = {}
    for name, value in _tensors(model):
        if value is None:
            continue
        files[name] = next((twin for twin, table in embeddings.items() if table is value), name)
        if files[name] == name:
            np.save(folder / f"{name}.npy", value.astype(precision, copy=False))
        if name.endswith(".embeddings"):
            embeddings[name] = value

    stacks = {"encoder": model.encoder, "decoder": model.decoder}
    Layout(
        **write_probe(model, folder),
        tensors=files,
        layers={side: len(stack.layers) for side, stack in stacks.items()},
        heads={side: stack.heads for side, stack in stacks.items()},
        embedding_scale={side: stack.embedding_scale for side, stack in stacks.items()},
        vocabulary={side: list(stack.vocabulary) for side, stack in stacks.items()},
        activation=model.activation,
        pre_norm=model.pre_norm,
        norm_epsilon=model.norm_epsilon,
        rms_norm=model.rms_norm,
        scale_queries=model.scale_queries,
        output_scale=model.output_scale,
        alignment_layer=model.alignment_layer % len(model.decoder.layers),
        alignment_heads=model.alignment_heads,
    ).save(folder)


def _tensors(model: Transformer) -> Tensors:
    yield from _stack("encoder", model.encoder)
    yield from _stack("decoder", model.decoder)
    yield from _pair("projection", model.projection)
    # One product gives the keys and values that all decoder layers attend to.
    crosses = [layer.cross_attention for layer in model.decoder.layers if layer.cross_attention]
    yield from _pair("memory", fused(*(part for c in crosses for part in (c.key, c.value))))


def _stack(side: str, stack: Stack) -> Tensors:
    yield f"{side}.embeddings", stack.embeddings
    yield f"{side}.positions", stack.positions
    yield from _pair(f"{side}.embedding_norm", stack.embedding_norm)
    yield from _pair(f"{side}.final_norm", stack.final_norm)
    if stack.relative_bias is not None:
        distances = np.arange(-stack.relative_max_distance, stack.relative_max_distance + 1)
        yield f"{side}.distance_bias", relative_bias(stack, distances, causal=side == "decoder")
    for index, layer in enumerate(stack.layers):
        name = f"{side}.{index}"
        own = layer.self_attention
        assert isinstance(own, Attention)
        yield from _pair(f"{name}.self.norm", own.norm)
        yield from _pair(f"{name}.self.input", fused(own.query, own.key, own.value))
        yield from _pair(f"{name}.self.output", own.output)
        if cross := layer.cross_attention:
            yield from _pair(f"{name}.cross.norm", cross.norm)
            yield from _pair(f"{name}.cross.input", cross.query)
            yield from _pair(f"{name}.cross.output", cross.output)
        block = layer.feed_forward
        yield from _pair(f"{name}.ffn.norm", block.norm)
        yield from _pair(f"{name}.ffn.input", block.inner)
        yield from _pair(f"{name}.ffn.multiplier", block.multiplier)
        yield from _pair(f"{name}.ffn.output", block.outer)


def _pair(name: str, part: Linear | Norm | None) -> Tensors:
    if part:
        yield f"{name}.weight", part.weight
        yield f"{name}.bias", part.bias
