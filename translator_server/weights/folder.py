"""The small files of a Hugging Face or CTranslate2 folder: configs and vocabularies."""

import gzip
import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

from translator_server.errors import LoadError

# These are in order of preference. An index lists the shards that hold the weights.
WEIGHT_FILES = (
    "model.bin",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class Folder:
    def __init__(self, path: Path, name: str) -> None:
        """`name` is what the config calls the model, for messages."""
        self.path = path
        self.name = name
        self._documents: dict[str, Any] = {}
        self.is_ct2 = any(path.glob("*_vocabulary.*"))
        self.config: dict[str, Any] = self.json("config.json")

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def json(self, name: str) -> Any:
        """Read a JSON file once. One that is absent counts as empty."""
        if name not in self._documents:
            kind = list if name.endswith("_vocabulary.json") else dict
            try:
                document = json.loads((self.path / name).read_bytes()) if self.has(name) else kind()
                if not isinstance(document, kind):
                    raise ValueError(f"it is not a {kind.__name__}")
            except (OSError, ValueError) as error:
                raise LoadError(
                    f"Cannot read {self.path / name}: {error}. Copy or download it again."
                ) from error
            self._documents[name] = document
        return self._documents[name]

    def setting(self, key: str, default: Any = None) -> Any:
        """Find a key in whichever config has it, as transformers has moved keys between them."""
        names = ("generation_config", "config", "tokenizer_config", "special_tokens_map")
        values = (self.json(f"{name}.json").get(key) for name in names)
        return next((value for value in values if value is not None), default)

    @property
    def ties_output_layer(self) -> bool:
        """Whether the output layer is the decoder's embeddings, whatever the file holds for it.

        Some Marian checkpoints have an `lm_head.weight` that was never filled in. T5 is left out,
        as transformers 5 writes `tie_word_embeddings` for a T5 with an output layer of its own.
        """
        is_bart_layout = self.config.get("model_type") in ("marian", "m2m_100", "mbart")
        return is_bart_layout and self.config.get("tie_word_embeddings") is not False

    def refuse_other_ct2_models(self) -> None:
        """CTranslate2 gives a model with one side only, or one for speech, a single vocabulary."""
        if not self.is_ct2 and (self.has("vocabulary.json") or self.has("vocabulary.txt")):
            raise LoadError(
                f"{self.name} is no translation model: it is a CTranslate2 model without both a "
                "text encoder and a decoder, such as a language model. Choose a translation model."
            )

    def ct2_vocabulary(self, side: str) -> list[str]:
        self.refuse_other_ct2_models()
        for stem in (f"{side}_vocabulary", "shared_vocabulary"):
            if self.has(f"{stem}.json"):
                return list(self.json(f"{stem}.json"))
            if self.has(f"{stem}.txt"):
                text = (self.path / f"{stem}.txt").read_text(encoding="utf-8", errors="replace")
                return text.removesuffix("\n").split("\n")
        raise LoadError(f"{self.name} has no {side} vocabulary. Copy the whole folder.")

    def ct2_positions(self) -> int | None:
        """The length of the shortest position table. This raises if `model.bin` is cut short."""
        return _ct2_positions(weight_files(self.path)[0])

    def ct2_max_tokens(self, ceiling: int) -> int:
        """The longest input, less the tokens that CTranslate2 adds to it."""
        positions = self.ct2_positions()
        added = sum(bool(self.config.get(key)) for key in ("add_source_bos", "add_source_eos"))
        return min(positions - added, ceiling) if positions else ceiling


def read_unpacked(path: Path) -> bytes:
    """Mozilla publishes each file gzipped, and either form will do."""
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LoadError(f"{path} is cut short or damaged ({error}). Download it again.") from error


def weight_files(path: Path) -> list[Path]:
    name = next((name for name in WEIGHT_FILES if (path / name).is_file()), None)
    if name is None:
        raise LoadError(f"{path} holds no weights. It needs one of: {', '.join(WEIGHT_FILES)}.")
    files = [path / shard for shard in shards(path / name) or [name]]
    if missing := [file.name for file in files if not file.is_file()]:
        raise LoadError(f"{path} lacks {', '.join(missing)}. Copy or download the whole model.")
    return files


def shards(index: Path) -> list[str]:
    if index.suffix != ".json":
        return []
    names = sorted(set(Folder(index.parent, "").json(index.name).get("weight_map", {}).values()))
    if not names or any(Path(name).name != name for name in names):
        raise LoadError(f"{index} should name files of its own folder. Download the model again.")
    return names


def _ct2_positions(path: Path) -> int | None:
    """Walk over the variables of a `model.bin` without reading their values."""
    lengths = []
    with path.open("rb") as file:

        def read(layout: str) -> tuple[Any, ...]:
            return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

        try:
            # Before version 4, the file has another layout.
            if read("I")[0] in (1, 2, 3):
                return None
            _, _, count = read(f"{read('H')[0]}sII")
            for _ in range(count):
                name, rank = read(f"{read('H')[0]}sB")
                *shape, _, size = read(f"{rank}IBI")
                file.seek(size, os.SEEK_CUR)
                if b"position_encodings" in name:
                    lengths += shape[:1]
            read("I")
        except struct.error as error:
            raise LoadError(
                f"{path} is cut short, or is no CTranslate2 model. Copy or download it again."
            ) from error
    return min(lengths, default=None)
