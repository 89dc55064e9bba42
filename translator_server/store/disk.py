"""Writing and locking the files that the store keeps beside its database."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from translator_server.errors import StoreError

if TYPE_CHECKING:
    from filelock import BaseFileLock


def store_error(verb: str, cause: object) -> StoreError:
    return StoreError(
        f"The store cannot be {verb} ({cause}). The server's data_dir has to be a folder that it "
        "may write to, with free space and an intact database."
    )


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise store_error("written", error.strerror) from None


def try_lock(path: Path) -> "BaseFileLock | None":
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0, mode=0o600, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock


def write_durably(path: Path, content: IO[bytes]) -> None:
    with disk_errors():
        path.touch(mode=0o600)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
