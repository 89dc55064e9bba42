"""The small files of a Hugging Face or CTranslate2 folder: configs and vocabularies."""

import json
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from translator_server.errors import LoadError
from translator_server.loading.tokenizers import SentencePiece

# In order of preference. An index lists the shards.
WEIGHT_FILES = (
    "model.bin",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class Folder:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self._documents: dict[str, Any] = {}
        self.is_ct2 = any(path.glob("*_vocabulary.*"))
        self.config: dict[str, Any] = self.json("config.json")

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def json(self, name: str) -> Any:
        """Empty if the file is absent."""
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
        """From whichever config has it: transformers has moved keys between them."""
        names = ("generation_config", "config", "tokenizer_config", "special_tokens_map")
        values = (self.json(f"{name}.json").get(key) for name in names)
        return next((value for value in values if value is not None), default)

    def ct2_vocabulary(self, side: str) -> list[str]:
        for stem in (f"{side}_vocabulary", "shared_vocabulary"):
            if self.has(f"{stem}.json"):
                return list(self.json(f"{stem}.json"))
            if self.has(f"{stem}.txt"):
                text = (self.path / f"{stem}.txt").read_text(encoding="utf-8", errors="replace")
                return text.removesuffix("\n").split("\n")
        raise LoadError(f"{self.name} has no {side} vocabulary. Copy the whole folder.")

    def ct2_max_tokens(self, ceiling: int) -> int:
        """The longest input, less what CTranslate2 adds to it. Refuses weights that are cut."""
        positions = _ct2_positions(weight_files(self.path)[0])
        added = sum(bool(self.config.get(key)) for key in ("add_source_bos", "add_source_eos"))
        return min(positions - added, ceiling) if positions else ceiling

    def token_ids(self, pieces: str, appended: Sequence[str], fairseq: bool) -> dict[str, int]:
        """From the file that records them, or else derived from the SentencePiece file."""
        ids = dict(self.json("vocab.json"))
        if not ids and (fast := self.json("tokenizer.json")):
            ids = fast.get("model", {}).get("vocab", {})
            ids = ids if isinstance(ids, dict) else {row[0]: n for n, row in enumerate(ids)}
            return ids | {token["content"]: token["id"] for token in fast.get("added_tokens", ())}
        if not ids:
            if not self.has(pieces):
                raise self.no_tokenizer(pieces)
            tokens = SentencePiece(self.path / pieces).pieces()
            tokens = ["<s>", "<pad>", "</s>", "<unk>", *tokens[3:]] if fairseq else tokens
            ids = {token: number for number, token in enumerate(tokens)}
        listed = self.setting("additional_special_tokens") or self.setting("extra_special_tokens")
        for token in appended or listed or ():
            ids.setdefault(token["content"] if isinstance(token, dict) else token, len(ids))
        added = self.setting("added_tokens_decoder", {})
        ids |= {token["content"]: int(number) for number, token in added.items()}
        return ids | dict(self.json("added_tokens.json"))

    def no_tokenizer(self, pieces: str) -> LoadError:
        return LoadError(
            f"{self.name} has no tokenizer. Copy the model's {pieces}, "
            "with its other tokenizer files, into the folder."
        )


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
    """The length of the shortest position table in a `model.bin`, which is checked to be whole."""
    lengths = []
    with path.open("rb") as file:

        def read(layout: str) -> tuple[Any, ...]:
            return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

        try:
            if read("I")[0] in (1, 2, 3):
                return None
            _, _, count = read(f"{read('H')[0]}sII")
            for _ in range(count):
                name, rank = read(f"{read('H')[0]}sB")
                *shape, _, size = read(f"{rank}IBI")
                file.seek(size, os.SEEK_CUR)
                lengths += shape[:1] if b"position_encodings" in name else []
            read("I")
        except struct.error as error:
            raise LoadError(
                f"{path} is cut short, or is no CTranslate2 model. Copy or download it again."
            ) from error
    return min(lengths, default=None)
