"""Writes a `Transformer` as a CTranslate2 folder.

CTranslate2's own writer imports torch and holds the whole model in float32. This one holds one
matrix at a time. The file format is versioned, and later releases read earlier versions.

`model.bin` holds a header, a list of named variables, and a list of aliases for those that are
tied. Its numbers are little-endian.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from translator_server.weights.transformer import (
    Array,
    Attention,
    Linear,
    Norm,
    Stack,
    Transformer,
    fused,
)

BINARY_VERSION = 6
SPEC_REVISION = 7
# The file names an activation or a data type by its index here.
ACTIVATIONS = ("relu", "gelu_tanh", "swish", "gelu")
DTYPES = ("float32", "int8", "int16", "int32", "float16")

# A variable is a name with an array or a scalar. One whose value is None is left out.
Variables = Iterator[tuple[str, Any]]


def write_ct2(model: Transformer, folder: Path, precision: str) -> None:
    """`precision` is "int8", "float16" or "float32"."""
    with (folder / "model.bin").open("wb") as file:
        _write_variables(file, _variables(model), precision)
    config = {
        # If the source needs a start or an end token, the pipeline's frame adds it.
        "add_source_bos": False,
        "add_source_eos": False,
        "bos_token": model.start_token,
        "decoder_start_token": model.start_token,
        "eos_token": model.end_token,
        "unk_token": model.unknown_token,
        "layer_norm_epsilon": model.norm_epsilon,
    }
    _write_json(folder / "config.json", config)
    source, target = list(model.encoder.vocabulary), list(model.decoder.vocabulary)
    if source == target:
        _write_json(folder / "shared_vocabulary.json", source)
    else:
        _write_json(folder / "source_vocabulary.json", source)
        _write_json(folder / "target_vocabulary.json", target)


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document), encoding="utf-8")


def _variables(model: Transformer) -> Variables:
    """Yield the model under the names of CTranslate2's `TransformerSpec`."""
    yield "encoder/embeddings_0/weight", model.encoder.embeddings
    yield "decoder/embeddings/weight", model.decoder.embeddings
    yield from _linear("decoder/projection", model.projection)
    yield "decoder/alignment_layer", np.int16(model.alignment_layer)
    yield "decoder/alignment_heads", np.int16(model.alignment_heads)
    if model.output_scale != 1:
        yield "decoder/scale_outputs", np.float32(model.output_scale)
    yield from _stack("encoder", model.encoder, model)
    yield from _stack("decoder", model.decoder, model)


def _stack(scope: str, stack: Stack, model: Transformer) -> Variables:
    yield f"{scope}/num_heads", np.int16(stack.heads)
    yield f"{scope}/pre_norm", np.int8(model.pre_norm)
    yield f"{scope}/activation", np.int8(ACTIVATIONS.index(model.activation))
    yield f"{scope}/scale_embeddings", np.float32(stack.embedding_scale)
    yield f"{scope}/position_encodings/encodings", stack.positions
    yield from _norm(f"{scope}/layernorm_embedding", stack.embedding_norm, model)
    yield from _norm(f"{scope}/layer_norm", stack.final_norm, model)
    for index, layer in enumerate(stack.layers):
        name = f"{scope}/layer_{index}"
        own = layer.self_attention
        assert isinstance(own, Attention)
        groups = [[own.query, own.key, own.value], [own.output]]
        yield from _attention(f"{name}/self_attention", own, groups, model)
        if stack.relative_bias is not None:
            distance = np.int32(stack.relative_max_distance)
            yield f"{name}/self_attention/relative_attention_bias", stack.relative_bias
            yield f"{name}/self_attention/relative_attention_max_distance", distance
        if cross := layer.cross_attention:
            groups = [[cross.query], [cross.key, cross.value], [cross.output]]
            yield from _attention(f"{name}/attention", cross, groups, model)
        ffn = layer.feed_forward
        yield from _norm(f"{name}/ffn/layer_norm", ffn.norm, model)
        yield from _linear(f"{name}/ffn/linear_0", ffn.inner)
        yield from _linear(f"{name}/ffn/linear_1", ffn.outer)
        if ffn.multiplier:
            yield from _linear(f"{name}/ffn/linear_0_noact", ffn.multiplier)


def _attention(
    scope: str, block: Attention, groups: list[list[Linear]], model: Transformer
) -> Variables:
    """CTranslate2 expects each of the `groups` of layers as one fused layer."""
    yield from _norm(f"{scope}/layer_norm", block.norm, model)
    for index, group in enumerate(groups):
        yield from _linear(f"{scope}/linear_{index}", fused(*group))
    yield f"{scope}/relative_position_keys", block.relative_keys
    yield f"{scope}/relative_position_values", block.relative_values
    if not model.scale_queries:
        yield f"{scope}/queries_scale", np.float32(1)


def _linear(scope: str, linear: Linear) -> Variables:
    yield f"{scope}/weight", linear.weight
    yield f"{scope}/bias", linear.bias


def _norm(scope: str, norm: Norm | None, model: Transformer) -> Variables:
    if norm:
        yield f"{scope}/gamma", norm.weight
        # CTranslate2 takes a norm without a bias for an RMS norm, so any other must have one.
        if not model.rms_norm:
            yield f"{scope}/beta", np.zeros_like(norm.weight) if norm.bias is None else norm.bias


def _stored(name: str, value: Array, precision: str) -> Variables:
    """Yield a variable in the file's precision. An int8 matrix brings a scale for each row."""
    if value.ndim == 0:
        yield name, value
    elif precision == "int8" and name.endswith("/weight"):
        peaks = np.abs(value).max(axis=1).astype(np.float32)
        # Each row's largest value becomes 127. A row of zeros gets the scale 1.
        scales = np.float32(127) / np.where(peaks > 1e-30, peaks, np.float32(127))
        scaled = value * scales[:, None]
        yield name, np.rint(scaled, out=scaled).astype(np.int8)
        yield f"{name}_scale", scales
    else:
        yield name, value.astype("float16" if precision == "float16" else "float32", copy=False)


def _write_variables(file: BinaryIO, variables: Variables, precision: str) -> None:
    file.write(struct.pack("<I", BINARY_VERSION) + _string("TransformerSpec"))
    file.write(struct.pack("<I", SPEC_REVISION))
    # The number of variables comes first but is known last, so it is filled in at the end.
    count_offset = file.tell()
    count = 0
    file.write(struct.pack("<I", count))
    # Only embeddings are ever tied. A variable that is the same array becomes an alias of them.
    embeddings: dict[str, Array] = {}
    aliases = []
    for name, value in variables:
        if value is None:
            continue
        if twin := next((key for key in embeddings if embeddings[key] is value), None):
            aliases.append(_string(name) + _string(twin))
            continue
        if "/embeddings" in name:
            embeddings[name] = value
        for key, array in _stored(name, value, precision):
            _write_array(file, key, array)
            count += 1
    file.write(struct.pack("<I", len(aliases)) + b"".join(aliases))
    file.seek(count_offset)
    file.write(struct.pack("<I", count))


def _write_array(file: BinaryIO, name: str, array: Array) -> None:
    header = (array.ndim, *array.shape, DTYPES.index(array.dtype.name), array.nbytes)
    file.write(_string(name) + struct.pack(f"<B{array.ndim}IBI", *header))
    file.write(np.ascontiguousarray(array).data)


def _string(text: str) -> bytes:
    """A string is its length in two bytes, which counts the zero byte that ends it."""
    return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"
