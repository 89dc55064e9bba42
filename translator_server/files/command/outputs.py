"""Reads and writes the `translate` command's outputs, as a user of the file system expects."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from translator_server.errors import BadRequestError

# The system gives up on a longer chain of symbolic links.
_MAX_LINKS = 40
# With these errors a file can be written to, but not replaced: its folder is closed to us, its
# owner is another user, or it is mounted into a container by itself.
_NOT_REPLACEABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def absolute(path: Path) -> Path:
    """Unlike `resolve`, this follows no links, so the lock has paths as the user gave them."""
    return Path(os.path.abspath(path))  # noqa: PTH100


@contextmanager
def trying_to(verb: str, path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadRequestError(f"Cannot {verb} {path or 'the output'}: {error.strerror}.") from None


def read_file(path: Path) -> bytes:
    with trying_to("read", path):
        return path.read_bytes()


def is_file(path: Path | None) -> bool:
    """Tell whether an output is or will be a regular file, and not a stream or a device."""
    return bool(path and _descriptor(path) is None and (path.is_file() or not path.exists()))


def read_output(path: Path | None) -> bytes | None:
    """Return what a write would replace. An empty file, a pipe or a device has nothing to lose."""
    if path is None or not path.exists() or not is_file(path):
        return None
    return read_file(path) or None


def write_output(path: Path | None, data: bytes) -> None:
    """Add to a stream. A file gets all of the data, or else keeps what it held before."""
    with trying_to("write", path):
        if path is None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif (descriptor := _descriptor(path)) is not None:
            # Reopening the path would lose the offset and the append mode that the shell has set.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            _write_file(path.resolve(), data)


def _descriptor(path: Path) -> int | None:
    """Return the file descriptor that a path leads to, as `/dev/stdout` leads to 1."""
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_nlink > 1:
        _write_in_place(path, data)
        return
    try:
        _replace(path, data)
    except OSError as error:
        if error.errno not in _NOT_REPLACEABLE or not path.exists():
            raise
        _write_in_place(path, data)


def _replace(path: Path, data: bytes) -> None:
    """Swap in a new file, which has the old one's owner, mode and access list."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            # On Windows a file takes its access list from its folder.
            if sys.platform != "win32" and path.exists():
                old = path.stat()
                os.chown(temporary, old.st_uid, old.st_gid)
                shutil.copystat(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _write_in_place(path: Path, data: bytes) -> None:
    """Write into the same file, which keeps its hard links too. A failure restores its bytes."""
    old = path.read_bytes()
    try:
        _write_over(path, data)
    except BaseException:
        _write_over(path, old)
        raise


def _write_over(path: Path, data: bytes) -> None:
    # Truncate last, so that the old bytes can be restored even if the disk fills up.
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
