"""Reads the models of Firefox Translations, which are in Marian's binary format.

The file is little-endian. It starts with a version and a count of tensors, and four numbers for
each tensor: the length of its name, its type, its rank and the length of its data. Then come all
the names, all the shapes, some padding, and all the data.
"""

import io
import math
import re
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.folder import read_unpacked
from translator_server.weights.transformer import (
    BANNED,
    Activation,
    Array,
    Attention,
    FeedForward,
    Layer,
    Linear,
    Norm,
    Ssru,
    Stack,
    Transformer,
    sinusoids,
)
from translator_server.weights.vocabulary_fit import is_another_models

# Marian computes positions as it needs them. Our table ends here.
MAX_TOKENS = 512
# The decoder's first input is all zeros. We add a token with that embedding to its vocabulary.
START_TOKEN = "<start>"

_VERSION = 1
_TEXT = 0x0101
_FLOAT32 = 0x0404
_INT8 = 0x4101
_REMEDY = "Use one of Firefox's released models."
_SETTINGS = "special:model.yml"
# A line of the settings that has one plain value, such as: transformer-heads: 8
_SETTING = re.compile(r'^([\w-]+): "?([^"\n]*)"?$', re.MULTILINE)
# These settings would change the arithmetic. Each has the values that we run, the usual one first.
_SUPPORTED = {
    "type": ("transformer",),
    "transformer-decoder-autoreg": ("rnn",),
    "dec-cell": ("ssru",),
    "transformer-preprocess": ("",),
    "transformer-postprocess": ("dan", "an"),
    "transformer-postprocess-emb": ("d", ""),
    "transformer-postprocess-top": ("",),
    "transformer-ffn-activation": ("relu", "swish"),
    "transformer-ffn-depth": ("2",),
    "transformer-decoder-ffn-depth": ("0", "2"),
    "transformer-no-projection": ("false",),
    "transformer-rnn-projection": ("false",),
    "transformer-train-position-embeddings": ("false",),
    "right-left": ("false",),
}


def read_marian(path: Path, source: Sequence[str], target: Sequence[str]) -> Transformer:
    """`source` and `target` are the vocabularies, in the order of their ids."""
    try:
        tensors, settings = _parse(read_unpacked(path))
    except (struct.error, ValueError) as error:
        raise LoadError(
            f"{path} is cut short, or is no Firefox model ({error}). Download it again."
        ) from error
    for key, values in _SUPPORTED.items():
        if settings.get(key, values[0]) not in values:
            raise LoadError(
                f"{path} has '{key}: {settings[key]}', which this server does not run. {_REMEDY}"
            )
    try:
        model = _Reader(path, tensors, settings).transformer(source, target)
    except KeyError as error:
        raise LoadError(f"{path} lacks {error}. {_REMEDY}") from error
    if tensors:
        raise LoadError(f"{path} has '{min(tensors)}', which this server does not run. {_REMEDY}")
    return model


def _parse(data: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the tensors as float32, with each matrix as [outputs, inputs], and the settings."""
    file = io.BytesIO(data)

    def take(length: int) -> bytes:
        if length > len(data) - file.tell():
            raise ValueError("it ends too early")
        return file.read(length)

    def read(layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", take(struct.calcsize(f"<{layout}")))

    version, count = read("QQ")
    if version != _VERSION:
        raise ValueError("it lacks Marian's version number")
    headers = [read("4Q") for _ in range(count)]
    names = [take(length).rstrip(b"\0").decode() for length, _, _, _ in headers]
    shapes = [read(f"{rank}i") for _, _, rank, _ in headers]
    take(*read("Q"))

    tensors = {}
    settings = {}
    for name, shape, (_, kind, _, length) in zip(names, shapes, headers, strict=True):
        stored = take(length)
        if name == _SETTINGS and kind == _TEXT:
            settings = dict(_SETTING.findall(stored.rstrip(b"\0").decode()))
        # The others are multipliers for Marian's own int8 arithmetic.
        elif not name.endswith("_QuantMultA"):
            tensors[name] = _tensor(name, kind, shape, stored)
    return tensors, settings


def _tensor(name: str, kind: int, shape: Sequence[int], stored: bytes) -> Array:
    size = math.prod(shape)
    # An embedding's shape is [vocabulary, width]. Any other matrix's is [inputs, outputs].
    is_embedding = "Wemb" in name
    if kind == _FLOAT32:
        values = np.frombuffer(stored, "<f4", size).reshape(shape)
        return values if is_embedding else values.T
    if kind == _INT8:
        # The values are followed by what they were multiplied with. They are stored transposed.
        (multiplier,) = struct.unpack_from("<f", stored, size)
        weights: Array = np.frombuffer(stored, np.int8, size) / np.float32(multiplier)
        return weights.reshape(shape if is_embedding else shape[::-1])
    raise ValueError(f"{name} is of the unknown type {kind:#x}")


class _Reader:
    """It removes each tensor that it uses from `tensors`, so that unused ones can be refused."""

    def __init__(self, path: Path, tensors: dict[str, Array], settings: Mapping[str, str]) -> None:
        self._path = path
        self._tensors = tensors
        self._settings = settings

    def transformer(self, source: Sequence[str], target: Sequence[str]) -> Transformer:
        if "Wemb" in self._tensors:
            source_table = target_table = self._tensors.pop("Wemb")
        else:
            source_table, target_table = map(self._tensors.pop, ("encoder_Wemb", "decoder_Wemb"))
        source = self._fitted(source, source_table)
        target = [*self._fitted(target, target_table), START_TOKEN]
        target_table = np.vstack([target_table, np.zeros_like(target_table[:1])])
        # Without a matrix of its own, the output layer uses the target's embeddings.
        output = self._tensors.pop("decoder_ff_logit_out_W", None)
        output = target_table if output is None else np.vstack([output, target_table[-1:]])
        bias = np.append(self._tensors.pop("decoder_ff_logit_out_b"), np.float32(BANNED))
        # Firefox never writes the unknown token.
        bias[target.index("<unk>")] = BANNED
        is_swish = self._settings.get("transformer-ffn-activation") == "swish"
        activation: Activation = "swish" if is_swish else "relu"
        aligning = self._settings.get("transformer-guided-alignment-layer", "last")
        return Transformer(
            encoder=self._stack("encoder", source, source_table),
            decoder=self._stack("decoder", target, target_table),
            projection=Linear(output, bias),
            activation=activation,
            pre_norm=False,
            norm_epsilon=1e-6,
            start_token=START_TOKEN,
            # Only the first head of this layer is trained to follow the words.
            alignment_layer=int(aligning) - 1 if aligning.isdecimal() else -1,
            alignment_heads=1,
        )

    def _fitted(self, vocabulary: Sequence[str], table: Array) -> list[str]:
        """Return a token for each row. Marian may pad a table of embeddings to a multiple of 8."""
        has_right_size = len(vocabulary) <= len(table) < len(vocabulary) + 8
        if not has_right_size or is_another_models(vocabulary, table):
            raise LoadError(
                f"{self._path} was trained with another vocabulary. "
                "Use the .spm files that came with the model."
            )
        return [*vocabulary, *(f"<unused_{n}>" for n in range(len(vocabulary), len(table)))]

    def _stack(self, side: str, vocabulary: Sequence[str], embeddings: Array) -> Stack:
        depth = int(self._settings["enc-depth" if side == "encoder" else "dec-depth"])
        width = embeddings.shape[1]
        return Stack(
            vocabulary=vocabulary,
            embeddings=embeddings,
            layers=[self._layer(side, f"{side}_l{number + 1}") for number in range(depth)],
            heads=int(self._settings["transformer-heads"]),
            embedding_scale=width**0.5,
            positions=sinusoids(MAX_TOKENS, width, interleaved=False, span=width // 2 - 1),
        )

    def _layer(self, side: str, name: str) -> Layer:
        ffn = f"{name}_ffn"
        feed_forward = FeedForward(
            self._norm(f"{ffn}_ffn"), self._linear(ffn, "1"), self._linear(ffn, "2")
        )
        if side == "encoder":
            return Layer(self._attention(f"{name}_self"), feed_forward)
        rnn = f"{name}_rnn"
        candidate = Linear(self._tensors.pop(f"{rnn}_W"))
        ssru = Ssru(self._norm(f"{rnn}_ffn"), candidate, self._linear(rnn, "f"))
        return Layer(ssru, feed_forward, self._attention(f"{name}_context"))

    def _attention(self, name: str) -> Attention:
        query, key, value, output = (self._linear(name, part) for part in "qkvo")
        return Attention(self._norm(f"{name}_Wo"), query, key, value, output)

    def _linear(self, scope: str, suffix: str) -> Linear:
        weight, bias = (self._tensors.pop(f"{scope}_{part}{suffix}") for part in "Wb")
        return Linear(weight, bias.ravel())

    def _norm(self, name: str) -> Norm:
        scale, bias = (self._tensors.pop(f"{name}_ln_{part}") for part in ("scale", "bias"))
        return Norm(scale.ravel(), bias.ravel())
