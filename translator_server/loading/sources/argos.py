"""Argos Translate packages: a zip, or its unpacked folder, around a CTranslate2 model."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from translator_server.bundle import Bundle, Frame, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError, missing_extra
from translator_server.loading import disk_cache
from translator_server.loading.member import offered_languages
from translator_server.loading.tokenizers import SentencePiece, check_vocabulary
from translator_server.messages import Decoding, Languages
from translator_server.weights.folder import Folder

METADATA = "metadata.json"
# Left packed: the sentence splitters' data.
UNPACKED = ("model", "sentencepiece.model", "bpe.model")
# Weights hardly compress, so an archive that grows more than this is not a model.
MAX_GROWTH = 100
MAX_TOKENS = 512
# What Argos Translate itself uses.
DECODING = Decoding(beam_size=4, alpha=0.2, replace_unk=True)


class MosesBpe:
    """Moses' word splitting, then the merges of subword-nmt."""

    def __init__(self, path: Path, source: str, target: str) -> None:
        try:
            import sacremoses
        except ModuleNotFoundError as error:
            raise missing_extra("An Argos package with a bpe.model", "argos") from error
        self._normaliser = sacremoses.MosesPunctNormalizer(source)
        self._splitter = sacremoses.MosesTokenizer(source)
        self._joiner = sacremoses.MosesDetokenizer(target)
        lines = path.read_text(encoding="utf-8", errors="replace").strip("\n").split("\n")
        # From version 0.2 of the file, the end mark is part of a word's last letter.
        self._marks_letter = lines[0].strip() == "#version: 0.2"
        merges = [
            tuple(line.strip().split(" ")) for line in lines if not line.startswith("#version")
        ]
        if any(len(merge) != 2 for merge in merges):
            raise LoadError(f"{path} is not a list of BPE merges. Download the package again.")
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(merges)))}

    def encode(self, text: str) -> list[str]:
        words = self._splitter.tokenize(self._normaliser.normalize(text))
        return [piece for word in words for piece in self._pieces(word)]

    def decode(self, tokens: Sequence[str]) -> str:
        words = " ".join(tokens).replace("@@ ", "").removesuffix("@@").split(" ")
        return str(self._joiner.detokenize(words))

    def knows(self, character: str) -> bool:
        return True

    def _pieces(self, word: str) -> list[str]:
        parts = [*word[:-1], f"{word[-1]}</w>"] if self._marks_letter else [*word, "</w>"]
        while known := [pair for pair in pairwise(parts) if pair in self._ranks]:
            best = min(known, key=self._ranks.__getitem__)
            merged: list[str] = []
            for part in parts:
                if merged and (merged[-1], part) == best:
                    merged[-1] += part
                else:
                    merged.append(part)
            parts = merged
        *inner, last = filter(None, (part.removesuffix("</w>") for part in parts))
        return [*(f"{part}@@" for part in inner), last]


def claims(config: ModelConfig) -> bool:
    path = config.path(config.weights)
    if path.is_file():
        return path.suffix.lower() == ".argosmodel"
    return (path / METADATA).is_file() and (path / "model").is_dir()


def prepare(config: ModelConfig) -> Bundle:
    package, offered = config.path(config.weights), languages(config)
    metadata, root = _metadata(package), package
    if package.is_file():
        root = disk_cache.cached(
            package.stem, [disk_cache.stamp(package)], partial(_unpack, package)
        )
    model = Folder(root / "model", config.weights)
    prefix = (metadata["target_prefix"],) if metadata.get("target_prefix") else ()
    tokenizer: Tokenizer
    if (root / "sentencepiece.model").is_file():
        tokenizer = SentencePiece(root / "sentencepiece.model", prefix)
    elif (root / "bpe.model").is_file():
        tokenizer = MosesBpe(root / "bpe.model", metadata["from_code"], metadata["to_code"])
    else:
        raise LoadError(f"{package} has no sentencepiece.model or bpe.model. Download it again.")
    check_vocabulary(tokenizer, model.ct2_vocabulary("source"), config.weights)
    return Bundle(
        engine="ctranslate2",
        path=model.path,
        stamp=disk_cache.stamp(package, model.path),
        weight_bytes=disk_cache.folder_bytes(model.path),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        languages=offered,
        frame=lambda source, target: Frame(target_prefix=prefix),
        max_tokens=model.ct2_max_tokens(MAX_TOKENS),
        decoding=DECODING,
        text="document",
        cpu_compute_type="int8",
        gpu_compute_type="float16",
    )


def languages(config: ModelConfig) -> Languages:
    if config.engine not in (None, "ctranslate2"):
        raise LoadError("An Argos package runs only on the ctranslate2 engine. Remove 'engine'.")
    metadata = _metadata(config.path(config.weights))
    return offered_languages([metadata["from_code"]], [metadata["to_code"]], config)


def check(config: ModelConfig) -> list[str]:
    languages(config)
    return []


def engine_name(config: ModelConfig) -> str | None:
    return "ctranslate2"


def _metadata(package: Path) -> dict[str, Any]:
    if package.is_dir():
        text = (package / METADATA).read_bytes()
    else:
        with _opened(package) as (archive, top):
            text = archive.read(str(top / METADATA))
    try:
        metadata = dict(json.loads(text))
    except (ValueError, TypeError):
        metadata = {}
    if not all(isinstance(metadata.get(key), str) for key in ("from_code", "to_code")):
        raise LoadError(
            f"The {METADATA} of {package} gives no 'from_code' and 'to_code'. "
            "Use a translation package."
        )
    return metadata


def _unpack(package: Path, folder: Path) -> None:
    with _opened(package) as (archive, top):
        for entry in archive.infolist():
            path = PurePosixPath(entry.filename)
            if entry.is_dir() or not any(path.is_relative_to(top / name) for name in UNPACKED):
                continue
            # Written as a plain file whatever its mode says, so that none is a link.
            target = folder / path.relative_to(top)
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)


@contextmanager
def _opened(package: Path) -> Iterator[tuple[zipfile.ZipFile, PurePosixPath]]:
    """An archive that is safe to unpack, and the package's folder within it."""
    try:
        with zipfile.ZipFile(package) as archive:
            for name in archive.namelist():
                # Windows' rules find every escape that POSIX's do, and drives and backslashes.
                path = PureWindowsPath(name)
                if path.anchor or ".." in path.parts or any(":" in part for part in path.parts):
                    raise LoadError(
                        f"{package} holds a path outside its folder, {name!r}, and was not "
                        "unpacked. Get the package from a source that you trust."
                    )
            size = sum(entry.file_size for entry in archive.infolist())
            if size > MAX_GROWTH * package.stat().st_size:
                raise LoadError(
                    f"{package} would unpack to {size} bytes, far more than a model of its size. "
                    "Get the package from a source that you trust."
                )
            found = [
                path for path in map(PurePosixPath, archive.namelist()) if path.name == METADATA
            ]
            if not found:
                raise LoadError(f"{package} has no {METADATA}. Use an Argos Translate package.")
            yield archive, min(found, key=lambda path: len(path.parts)).parent
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
        raise LoadError(
            f"{package} is cut short, or is no Argos package ({error}). Download it again."
        ) from error
