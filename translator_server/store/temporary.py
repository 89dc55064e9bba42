"""A database for documents, in a temporary folder that lasts as long as the process."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from translator_server.store.database import Database
from translator_server.store.disk import try_lock

_PREFIX = "translator-documents-"


class TemporaryDatabase(Database):
    def __init__(self) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix=_PREFIX)) / "store.sqlite3")
        self.path.touch(mode=0o600)
        # This shows other servers that the folder is in use.
        self._folder_lock = try_lock(self.path.with_name("lock"))

    def delete(self) -> None:
        assert self._folder_lock
        self._folder_lock.release()
        with self._lock:
            shutil.rmtree(self.path.parent, ignore_errors=True)

    def _create_privately(self) -> None:
        """The file exists from the start, and a late transaction must not bring it back."""


def remove_abandoned_folders() -> None:
    """Delete the temporary folders of servers that were killed."""
    for documents in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/documents"):
        with suppress(OSError):
            if lock := try_lock(documents.parent / "lock"):
                lock.release()
                shutil.rmtree(documents.parent)
