"""What a server keeps across restarts: glossaries, memories, documents, and each caller's usage."""

import os
from pathlib import Path

from translator_server.store.database import Database
from translator_server.store.documents import DocumentStore
from translator_server.store.glossaries import Glossaries
from translator_server.store.memories import Memories
from translator_server.store.usage import Usage

FILE_NAME = "store.sqlite3"


class Store:
    """Making one touches no file. The database is created when something has to be saved."""

    def __init__(self, data_dir: str | None) -> None:
        self.data_dir = data_dir
        database = Database(Path(data_dir or _default_folder()).absolute() / FILE_NAME)
        self.glossaries = Glossaries(database)
        self.memories = Memories(database)
        self.usage = Usage(database)
        self.documents = DocumentStore(database, self.usage)

    def close(self) -> None:
        self.documents.close()
        self.usage.close()


def _default_folder() -> Path:
    base = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    # Unlike `Path.expanduser`, this does not raise for a user who has no home folder.
    return Path(os.path.expanduser(base)) / "translator-server"  # noqa: PTH111
