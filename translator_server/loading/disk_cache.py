"""The folder of downloaded and converted models.

An entry is built under a lock in a scratch folder, then renamed, so it is whole or absent. Its
manifest lists the size of each file, which shows an entry that was damaged afterwards.
"""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from translator_server.errors import LoadError

# Raise this whenever a reader or a writer changes what it produces.
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LOCK_SECONDS = 3600
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

logger = logging.getLogger(__name__)


def root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base)).absolute() / "translator-server"  # noqa: PTH111


def stamp(*paths: Path) -> str:
    """Changes when one of the files does, or a file directly inside one of the folders."""
    files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
    states = [(file.resolve(), file.stat()) for file in sorted(files) if file.is_file()]
    return _digest([f"{file} {state.st_size} {state.st_mtime_ns}" for file, state in states])


def folder_bytes(path: Path) -> int:
    return sum(_sizes(path).values()) if path.is_dir() else path.stat().st_size


def find(label: str, key: Sequence[str]) -> Path | None:
    """The entry, if it is there and whole. Writes nothing."""
    entry = _entry(label, key)
    try:
        sizes = json.loads((entry / MANIFEST).read_bytes())
        return (
            entry if all((entry / name).stat().st_size == sizes[name] for name in sizes) else None
        )
    except (OSError, ValueError):
        return None


def cached(label: str, key: Sequence[str], build: Callable[[Path], None]) -> Path:
    """The entry's folder. If it is missing, `build` first fills an empty one."""
    if found := find(label, key):
        return found
    from filelock import FileLock, Timeout

    entry = _entry(label, key)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{entry}.lock", timeout=LOCK_SECONDS):
            if not find(label, key):
                logger.info("Preparing %s in %s", label, entry.parent)
                _build(entry, build)
    except Timeout as error:
        raise LoadError(
            f"Another process has held {entry}.lock for an hour. Stop it and try again."
        ) from error
    except OSError as error:
        cause = error.strerror or error
        culprit = Path(error.filename or entry)
        if error.errno in NO_ROOM or culprit.is_relative_to(root()) or culprit in root().parents:
            raise LoadError(
                f"Cannot write to the model cache {root()}: {cause}. "
                "Make room there, or set XDG_CACHE_HOME to a writable folder."
            ) from error
        raise LoadError(f"Cannot use {culprit}: {cause}. Check the path and its owner.") from error
    return entry


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    _remove_leftovers(entry)
    # A name of its own: the child of a killed process may still be writing to an earlier one.
    scratch = entry.with_name(f"{entry.name}.{uuid.uuid4().hex}.partial")
    scratch.mkdir()
    try:
        build(scratch)
        (scratch / MANIFEST).write_text(json.dumps(_sizes(scratch)), encoding="utf-8")
        shutil.rmtree(entry, ignore_errors=True)
        scratch.rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_leftovers(held: Path) -> None:
    """A scratch folder is abandoned if nobody else holds its entry's lock."""
    from filelock import FileLock

    for scratch in held.parent.glob("*.partial"):
        entry = scratch.with_suffix("").with_suffix("")
        if entry == held:
            shutil.rmtree(scratch, ignore_errors=True)
            continue
        try:
            with FileLock(f"{entry}.lock", timeout=0):
                shutil.rmtree(scratch, ignore_errors=True)
        except OSError:
            continue


def _entry(label: str, key: Sequence[str]) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", label).strip("-")[-80:]
    return root() / f"{name}-{_digest([str(FORMAT_VERSION), label, *key])}"


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:16]


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
