"""Argos Translate packages: a zip, or its unpacked folder, around a CTranslate2 model."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from translator_server.bundle import Bundle, Frame, Inspection, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.languages import offered_languages
from translator_server.loading.moses_bpe import MosesBpe
from translator_server.loading.precision import Traits, choose_precision
from translator_server.loading.tokenizers import SentencePiece, WithinVocabulary, check_vocabulary
from translator_server.messages import Decoding
from translator_server.weights.folder import Folder

METADATA = "metadata.json"
# Only these are unpacked. The rest of a package is data for Argos' own sentence splitters.
UNPACKED = (METADATA, "model", "sentencepiece.model", "bpe.model")
# Weights hardly compress, so an archive that grows more than this is not a model.
MAX_GROWTH = 100
MAX_TOKENS = 512
# These are Argos Translate's own settings.
DECODING = Decoding(beam_size=4, alpha=0.2, replace_unk=True)


def claims(config: ModelConfig) -> bool:
    path = config.path(config.weights)
    if path.is_file():
        return path.suffix.lower() == ".argosmodel"
    return (path / METADATA).is_file() and (path / "model").is_dir()


def prepare(config: ModelConfig, device: str) -> Bundle:
    package = config.path(config.weights)
    languages = inspect(config).languages
    metadata = _metadata(package)
    root = package
    if package.is_file():
        root = disk_cache.cached(
            package.stem, [disk_cache.stamp(package)], partial(unpack, package)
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
    vocabulary = model.ct2_vocabulary("source")
    check_vocabulary(tokenizer, vocabulary, config.weights)
    # A package keeps its own precision, as some that are stored as float32 loop at int8.
    precision = choose_precision(config, "ctranslate2", Traits(saved_as="default"), device)
    return Bundle(
        engine="ctranslate2",
        path=model.path,
        stamp=disk_cache.stamp(package, model.path),
        weight_bytes=disk_cache.folder_bytes(model.path),
        source_tokenizer=WithinVocabulary(tokenizer, vocabulary),
        target_tokenizer=tokenizer,
        languages=languages,
        frame=lambda source, target: Frame(target_prefix=prefix),
        max_tokens=model.ct2_max_tokens(MAX_TOKENS),
        decoding=DECODING,
        text="document",
        compute_type=precision.compute_type,
        unknown_token=model.config.get("unk_token") or "<unk>",
    )


def inspect(config: ModelConfig) -> Inspection:
    if config.engine not in (None, "ctranslate2"):
        raise LoadError("An Argos package runs only on the ctranslate2 engine. Remove 'engine'.")
    metadata = _metadata(config.path(config.weights))
    languages = offered_languages([metadata["from_code"]], [metadata["to_code"]], config)
    return Inspection(languages, "ctranslate2")


def cache_entries(config: ModelConfig) -> list[Path]:
    package = config.path(config.weights)
    return [disk_cache.entry_for(package.stem, [disk_cache.stamp(package)])]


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


def unpack(package: Path, folder: Path) -> None:
    with _opened(package) as (archive, top):
        for entry in archive.infolist():
            path = PurePosixPath(entry.filename)
            if entry.is_dir() or not any(path.is_relative_to(top / name) for name in UNPACKED):
                continue
            # Each entry is written as a plain file whatever its mode says, so none is a link.
            target = folder / path.relative_to(top)
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)


@contextmanager
def _opened(package: Path) -> Iterator[tuple[zipfile.ZipFile, PurePosixPath]]:
    """Check that the archive is safe to unpack, and give it with the package's folder in it."""
    try:
        with zipfile.ZipFile(package) as archive:
            for name in archive.namelist():
                # Windows' rules find all that POSIX's do, and also drives and backslashes.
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
