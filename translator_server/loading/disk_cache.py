"""The folder of downloaded and converted models.

An entry is built in a scratch folder under a lock, and then renamed, so it is whole or absent.
Its manifest has each file's size, and its checksums each file's CRC-32. An entry that no longer
matches them is built again. The first release wrote no checksums, and its entries stay valid.
"""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from translator_server.errors import LoadError

logger = logging.getLogger(__name__)
T = TypeVar("T")

# This is part of every entry's name, so raising it makes every user's cache useless.
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CHECKSUMS = "checksums.json"
DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# Matches an entry's name, such as t5-small-onnx-int8-0a6bd9d65999c556.
_ENTRY = re.compile(r"[\w-]*-[0-9a-f]{16}")

# Entries that this thread takes as damaged: see `rebuilding_on_failure`.
_suspects: ContextVar[Sequence[Path]] = ContextVar("suspects", default=())


def root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    # Unlike `Path.expanduser`, this does not raise for a user who has no home folder.
    return Path(os.path.expanduser(base)).absolute() / "translator-server"  # noqa: PTH111


def stamp(*paths: Path) -> str:
    """This changes when one of the files does, or a file directly inside one of the folders."""
    files: list[Path] = []
    for path in paths:
        files += path.iterdir() if path.is_dir() else [path]
    states = [(file.resolve(), file.stat()) for file in sorted(files) if file.is_file()]
    return _digest([f"{file} {state.st_size} {state.st_mtime_ns}" for file, state in states])


def folder_bytes(path: Path) -> int:
    return sum(_sizes(path).values()) if path.is_dir() else path.stat().st_size


def find(label: str, key: Sequence[str]) -> Path | None:
    """Return the entry if it is there and whole. This writes nothing."""
    entry = entry_for(label, key)
    try:
        sizes = dict(json.loads((entry / MANIFEST).read_bytes()))
        if any((entry / name).stat().st_size != size for name, size in sizes.items()):
            return None
        if CHECKSUMS not in sizes:
            return None if entry in _suspects.get() else entry
        checksums = dict(json.loads((entry / CHECKSUMS).read_bytes()))
        return entry if all(_crc(entry / name) == checksums[name] for name in checksums) else None
    except (OSError, ValueError, TypeError):
        return None


def cached(label: str, key: Sequence[str], build: Callable[[Path], None]) -> Path:
    """Return the entry's folder. If it is missing or damaged, `build` first fills an empty one."""
    if found := find(label, key):
        return found
    entry = entry_for(label, key)
    is_damaged = entry.is_dir()
    try:
        _build_locked(entry, build, is_needed=lambda: not find(label, key))
    except LoadError as error:
        if is_damaged:
            raise LoadError(
                f"The cache entry {entry} is damaged, and cannot be built again. {error}"
            ) from error
        raise
    return entry


def rebuild(entry: Path, build: Callable[[Path], None]) -> bool:
    """Build an entry again, and return whether that changed it. On a failure, the old one stays."""
    before = _checksums(entry)
    _build_locked(entry, build, is_needed=lambda: _checksums(entry) == before)
    return _checksums(entry) != before


def is_from_first_release(entry: Path) -> bool:
    return (entry / MANIFEST).exists() and not (entry / CHECKSUMS).exists()


def rebuilding_on_failure(load: Callable[[], T]) -> T:
    """Call `load`. If its error points into entries that have no checksums, try with new ones.

    Such an entry shows its damage only by failing. It is replaced only once the new one is whole.
    An error about a file that cannot be opened must therefore give the file's path.
    """
    try:
        return load()
    except LoadError as error:
        named = [entry for entry in root().glob("*") if str(entry) in str(error)]
        suspects = list(filter(is_from_first_release, named))
        if not suspects:
            raise
        logger.warning("%s The cache entry may be damaged, so it is built again.", error)
        token = _suspects.set(suspects)
        try:
            return load()
        except LoadError as again:
            if str(again) == str(error):
                raise
            raise LoadError(f"{error} {again}") from again
        finally:
            _suspects.reset(token)


def locked(path: Path, seconds: float = 3600) -> AbstractContextManager[object]:
    """Take the lock PATH.lock against all other threads and processes, or raise `TimeoutError`."""
    from filelock import FileLock

    # One thread loads a model, and another frees it.
    return FileLock(f"{path}.lock", timeout=seconds, thread_local=False)


def _build_locked(
    entry: Path, build: Callable[[Path], None], is_needed: Callable[[], bool]
) -> None:
    """Of several processes that want an entry, one builds it while the others wait."""
    remove_leftovers()
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locked(entry):
            if is_needed():
                logger.info("Preparing %s in %s", label_of(entry), entry.parent)
                _build(entry, build)
    except TimeoutError as error:
        raise LoadError(
            f"Another process has held {entry}.lock for an hour. Stop it and try again."
        ) from error
    except OSError as error:
        cause = error.strerror or error
        culprit = Path(error.filename or entry)
        is_the_cache = culprit.is_relative_to(root()) or culprit in root().parents
        if error.errno in DISK_IS_FULL or is_the_cache:
            raise _cannot_write(error) from error
        raise LoadError(f"Cannot use {culprit}: {cause}. Check the path and its owner.") from error


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    # These are of a builder that died while this process waited for the lock.
    for abandoned in entry.parent.glob(f"{entry.name}.*.partial"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # The name is new each time, as a killed process's child may still write to an earlier one.
    scratch = entry.with_name(f"{entry.name}.{uuid.uuid4().hex}.partial")
    scratch.mkdir()
    try:
        build(scratch)
        checksums = {name: _crc(scratch / name) for name in _sizes(scratch)}
        (scratch / CHECKSUMS).write_text(json.dumps(checksums), encoding="utf-8")
        (scratch / MANIFEST).write_text(json.dumps(_sizes(scratch)), encoding="utf-8")
        shutil.rmtree(entry, ignore_errors=True)
        scratch.rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers() -> None:
    """A scratch folder has been abandoned if nobody holds its entry's lock."""
    for scratch in root().glob("*.partial"):
        # A scratch folder is named ENTRY.RANDOM.partial.
        with suppress(OSError), locked(scratch.with_suffix("").with_suffix(""), seconds=0):
            shutil.rmtree(scratch, ignore_errors=True)


def entry_for(label: str, key: Sequence[str]) -> Path:
    return root() / f"{_file_name(label)}-{_digest([str(FORMAT_VERSION), label, *key])}"


def all_entries() -> list[Path]:
    return sorted(
        path for path in root().glob("*") if _ENTRY.fullmatch(path.name) and path.is_dir()
    )


def entries_under(*labels: str) -> list[Path]:
    """Return the entries that have one of these labels, whatever their keys."""
    names = set(map(_file_name, labels))
    return [entry for entry in all_entries() if label_of(entry) in names]


def label_of(entry: Path) -> str:
    return entry.name.rpartition("-")[0]


def remove(entry: Path) -> bool:
    """Delete an entry, unless another process is building it."""
    with write_errors():
        try:
            with locked(entry, seconds=0):
                # Without its manifest, an entry that is half deleted counts as absent.
                (entry / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(entry)
        except TimeoutError:
            return False
        Path(f"{entry}.lock").unlink(missing_ok=True)
    return True


def replace_file(path: Path, text: str) -> None:
    """Write a small file of the cache, so that a reader finds the old text or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(uuid.uuid4().hex)
    try:
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_write(error) from error


def _cannot_write(error: OSError) -> LoadError:
    return LoadError(
        f"Cannot write to the model cache {root()}: {error.strerror or error}. "
        "Make room there, or set XDG_CACHE_HOME to a writable folder."
    )


def _file_name(label: str) -> str:
    # The label "owner/name" becomes "owner-name".
    return re.sub(r"[^A-Za-z0-9_-]+", "-", label).strip("-")[-80:]


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:16]


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def _checksums(entry: Path) -> object:
    try:
        return json.loads((entry / CHECKSUMS).read_bytes())
    except (OSError, ValueError):
        return None


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc
