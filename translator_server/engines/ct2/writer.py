"""Writes a `Transformer` as a CTranslate2 folder.

CTranslate2's own writer imports torch and holds the whole model in float32. This one holds a
matrix at a time. The file format is versioned, and later releases read earlier versions.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from translator_server.weights.transformer import Array, Attention, Linear, Norm, Stack, Transformer

BINARY_VERSION, SPEC_REVISION = 6, 7
ACTIVATIONS = ("relu", "gelu_tanh", "swish", "gelu")
DTYPES = ("float32", "int8", "int16", "int32", "float16")

Variables = Iterator[tuple[str, Any]]


def write_ct2(model: Transformer, folder: Path, precision: str) -> None:
    """`precision` is "int8", "float16" or "float32"."""
    with (folder / "model.bin").open("wb") as file:
        _write_variables(file, _variables(model), precision)
    documents = {
        "source_vocabulary": list(model.encoder.vocabulary),
        "target_vocabulary": list(model.decoder.vocabulary),
        "config": {
            "add_source_bos": False,
            "add_source_eos": False,
            "bos_token": model.start_token,
            "decoder_start_token": model.start_token,
            "eos_token": model.end_token,
            "unk_token": model.unknown_token,
            "layer_norm_epsilon": model.norm_epsilon,
        },
    }
    if documents["source_vocabulary"] == documents["target_vocabulary"]:
        documents["shared_vocabulary"] = documents.pop("source_vocabulary")
        del documents["target_vocabulary"]
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document), encoding="utf-8")


def _variables(model: Transformer) -> Variables:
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
        own, cross, ffn = layer.self_attention, layer.cross_attention, layer.feed_forward
        fused = [(own.query, own.key, own.value)]
        yield from _attention(f"{name}/self_attention", own, fused, model)
        if stack.relative_bias is not None:
            distance = np.int32(stack.relative_max_distance)
            yield f"{name}/self_attention/relative_attention_bias", stack.relative_bias
            yield f"{name}/self_attention/relative_attention_max_distance", distance
        if cross:
            groups = [(cross.query,), (cross.key, cross.value)]
            yield from _attention(f"{name}/attention", cross, groups, model)
        yield from _norm(f"{name}/ffn/layer_norm", ffn.norm, model)
        yield from _linear(f"{name}/ffn/linear_0", ffn.inner)
        yield from _linear(f"{name}/ffn/linear_1", ffn.outer)
        if ffn.multiplier:
            yield from _linear(f"{name}/ffn/linear_0_noact", ffn.multiplier)


def _attention(scope: str, block: Attention, groups: list[Any], model: Transformer) -> Variables:
    yield from _norm(f"{scope}/layer_norm", block.norm, model)
    for index, group in enumerate([*groups, (block.output,)]):
        yield from _linear(f"{scope}/linear_{index}", _fused(*group))
    yield f"{scope}/relative_position_keys", block.relative_keys
    yield f"{scope}/relative_position_values", block.relative_values
    if not model.scale_queries:
        yield f"{scope}/queries_scale", np.float32(1)


def _fused(*parts: Linear) -> Linear:
    weight = np.concatenate([part.weight for part in parts])
    if all(part.bias is None for part in parts):
        return Linear(weight)
    biases = [np.zeros(len(part.weight)) if part.bias is None else part.bias for part in parts]
    return Linear(weight, np.concatenate(biases))


def _linear(scope: str, linear: Linear) -> Variables:
    yield f"{scope}/weight", linear.weight
    yield f"{scope}/bias", linear.bias


def _norm(scope: str, norm: Norm | None, model: Transformer) -> Variables:
    if norm:
        yield f"{scope}/gamma", norm.weight
        # CTranslate2 reads a norm without a bias as an RMS norm.
        if not model.rms_norm:
            yield f"{scope}/beta", np.zeros_like(norm.weight) if norm.bias is None else norm.bias


def _stored(name: str, value: Array, precision: str) -> Variables:
    if value.ndim == 0:
        yield name, value
    elif precision == "int8" and name.endswith("/weight"):
        peaks = np.abs(value).max(axis=1).astype(np.float32)
        scales = np.float32(127) / np.where(peaks > 1e-30, peaks, np.float32(127))
        scaled = value * scales[:, None]
        yield name, np.rint(scaled, out=scaled).astype(np.int8)
        yield f"{name}_scale", scales
    else:
        yield name, value.astype("float16" if precision == "float16" else "float32", copy=False)


def _write_variables(file: BinaryIO, variables: Variables, precision: str) -> None:
    file.write(struct.pack("<I", BINARY_VERSION) + _string("TransformerSpec"))
    file.write(struct.pack("<I", SPEC_REVISION))
    count_offset, count = file.tell(), 0
    file.write(struct.pack("<I", count))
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
            layout = (array.ndim, *array.shape, DTYPES.index(array.dtype.name), array.nbytes)
            file.write(_string(key) + struct.pack(f"<B{array.ndim}IBI", *layout))
            file.write(np.ascontiguousarray(array).data)
            count += 1
    file.write(struct.pack("<I", len(aliases)) + b"".join(aliases))
    file.seek(count_offset)
    file.write(struct.pack("<I", count))


def _string(text: str) -> bytes:
    return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"
