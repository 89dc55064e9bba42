"""Writes a model in Firefox's format with seeded weights, to stand for a real one of its shape."""

import math
import random
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from benchmarks.servers import ROOT
from translator_server.weights.shortlist import MAGIC, checksum

_TEXT, _FLOAT32, _INT8 = 0x0101, 0x0404, 0x4101
# A toy model lends its settings, which have the same keys as the real ones.
_TOY = ROOT / "tests/support/firefox/en-de/model.ende.intgemm.alphas.bin"


@dataclass(frozen=True)
class Shape:
    width: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    pieces: int = 32_000
    heads: int = 8


# Mozilla's files of this shape have 31,561,787 bytes.
BASE_MEMORY = Shape(384, 1536, 6, 4)


def write_seeded_firefox(folder: Path, shape: Shape = BASE_MEMORY, text: str = "") -> Path:
    """Write an English-to-German model that never ends a sentence, and return its weights' path.

    Its vocabulary is trained on `text`, and filled up with made-up words.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _write_vocabulary(folder / "vocab.ende.spm", shape.pieces, text)
    _write_shortlist(folder / "lex.50.50.ende.s2t.bin", shape.pieces)
    tensors = [*sorted(_tensors(shape)), ("special:model.yml", _TEXT, (), _settings(shape))]
    head = struct.pack("<QQ", 1, len(tensors))
    for name, kind, dimensions, data in tensors:
        head += struct.pack("<4Q", len(name) + 1, kind, len(dimensions) or 1, len(data))
    head += b"".join(name.encode() + b"\0" for name, _, _, _ in tensors)
    for _, _, dimensions, data in tensors:
        head += np.array(dimensions or [len(data)], "<i4").tobytes()
    padding = 256 - (len(head) + 8) % 256
    path = folder / "model.ende.intgemm.alphas.bin"
    head += struct.pack("<Q", padding) + bytes(padding)
    path.write_bytes(head + b"".join(data for _, _, _, data in tensors))
    return path


def _settings(shape: Shape) -> bytes:
    toy = _TOY.read_bytes()
    settings = toy[toy.index(b"bert-train-type-embeddings") :].decode()
    changes = {
        "dec-depth": shape.decoder_layers,
        "enc-depth": shape.encoder_layers,
        "dim-emb": shape.width,
        "transformer-dim-ffn": shape.feed_forward,
        "transformer-heads": shape.heads,
    }
    for key, value in changes.items():
        settings = re.sub(rf"(?m)^{key}: \d+", f"{key}: {value}", settings)
    return re.sub(r"(?m)^  - \d+", f"  - {shape.pieces}", settings).encode()


Tensor = tuple[str, int, tuple[int, ...], bytes]


def _tensors(shape: Shape) -> Iterator[Tensor]:
    generator = np.random.default_rng(0)
    width = shape.width

    def padded(data: bytes) -> bytes:
        return data + bytes(-len(data) % 256)

    def floats(name: str, values: NDArray[Any]) -> Tensor:
        return name, _FLOAT32, (1, values.size), padded(values.astype("<f4").tobytes())

    def integers(name: str, *dimensions: int, spread: float) -> Tensor:
        values = generator.normal(0, 32, math.prod(dimensions)).clip(-127, 127).astype(np.int8)
        return name, _INT8, dimensions, padded(values.tobytes() + struct.pack("<f", 32 / spread))

    def linear(scope: str, suffix: str, inputs: int, outputs: int) -> Iterator[Tensor]:
        yield integers(f"{scope}_W{suffix}", inputs, outputs, spread=inputs**-0.5)
        yield floats(f"{scope}_W{suffix}_QuantMultA", np.array([127 / 5]))
        if suffix:
            yield floats(f"{scope}_b{suffix}", generator.normal(0, 0.1, outputs))

    def norm(name: str) -> Iterator[Tensor]:
        yield floats(f"{name}_ln_scale", generator.normal(1, 0.1, width))
        yield floats(f"{name}_ln_bias", generator.normal(0, 0.1, width))

    yield integers("Wemb", shape.pieces, width, spread=width**-0.5)
    yield "Wemb_QuantMultA", _INT8, (1, 1), padded(struct.pack("<bf", 127, 5))
    yield floats("none_QuantMultA", np.array([127 / 5]))
    bias = generator.normal(0, 0.1, shape.pieces)
    # The first piece is the end token.
    bias[0] = -30
    yield floats("decoder_ff_logit_out_b", bias)
    depths = {"encoder": shape.encoder_layers, "decoder": shape.decoder_layers}
    for side, depth in depths.items():
        for layer in (f"{side}_l{number}" for number in range(1, depth + 1)):
            attention = f"{layer}_self" if side == "encoder" else f"{layer}_context"
            for part in "qkvo":
                yield from linear(attention, part, width, width)
            yield from norm(f"{attention}_Wo")
            yield from linear(f"{layer}_ffn", "1", width, shape.feed_forward)
            yield from linear(f"{layer}_ffn", "2", shape.feed_forward, width)
            yield from norm(f"{layer}_ffn_ffn")
            if side == "decoder":
                yield from linear(f"{layer}_rnn", "", width, width)
                yield from linear(f"{layer}_rnn", "f", width, width)
                yield from norm(f"{layer}_rnn_ffn")


def _write_shortlist(path: Path, pieces: int, best: int = 50) -> None:
    """Low ids are drawn more often, so that lists overlap about as much as those of en-pt do."""
    odds = 1 / (np.arange(pieces) + 50.0)
    lists = np.random.default_rng(0).choice(pieces, (pieces, best), p=odds / odds.sum())
    offsets = np.arange(pieces + 1, dtype="<u8") * best
    body = struct.pack("<4Q", 50, best, len(offsets), lists.size)
    body += offsets.tobytes() + np.sort(lists).astype("<u4").tobytes()
    path.write_bytes(struct.pack("<2Q", MAGIC, checksum(body)) + body)


def _write_vocabulary(path: Path, pieces: int, text: str) -> None:
    chooser = random.Random(0)
    words = ["".join(chooser.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(2 * pieces)]
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*text.splitlines(), *words] * 3),
            model_writer=file,
            # Mozilla's are of this type.
            model_type="unigram",
            vocab_size=pieces,
            byte_fallback=True,
            eos_id=0,
            unk_id=1,
            bos_id=-1,
            minloglevel=2,
        )
