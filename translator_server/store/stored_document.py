"""A stored document: a row in the database, and files named `ID.PART` in the folder `documents`."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from translator_server.errors import NotFoundError
from translator_server.store.database import Database
from translator_server.store.disk import write_durably

DocumentPart = Literal["source", "options", "result", "warnings", "lock"]
Parts = Mapping[DocumentPart, bytes]
State = Literal["queued", "translating", "done", "error"]

# A document is kept this long after it has ended.
KEEP_SECONDS = 30 * 60


@dataclass(frozen=True)
class StoredDocument:
    """A document's row, as it was when it was read."""

    database: Database
    id: str
    sender: str
    address: str
    # The digest of DeepL's `document_key`. LibreTranslate's documents have none.
    key_digest: bytes
    # A fingerprint of the models of the front that took the upload.
    models: str
    state: State = "queued"
    # How often it was claimed, less the times that an orderly shutdown put it back.
    attempts: int = 0
    error: str = ""
    # These three describe the result.
    name: str = ""
    media_type: str = ""
    characters: int = 0

    def path(self, part: DocumentPart) -> Path:
        return folder_of(self.database) / f"{self.id}.{part}"

    def open(self, part: DocumentPart) -> BinaryIO:
        try:
            return self.path(part).open("rb")
        except FileNotFoundError:
            raise not_found() from None

    def read(self, part: DocumentPart) -> bytes:
        with self.open(part) as file:
            return file.read()

    def write(self, parts: Parts) -> None:
        for part, data in parts.items():
            write_durably(self.path(part), io.BytesIO(data))

    def delete(self, *parts: DocumentPart) -> None:
        for part in parts:
            # What cannot be deleted now, such as an open file on Windows, is left to the sweep.
            with suppress(OSError):
                self.path(part).unlink()


def folder_of(database: Database) -> Path:
    return database.path.with_name("documents")


def not_found() -> NotFoundError:
    """Someone else's document gets the same error as one that does not exist."""
    return NotFoundError(
        "There is no such file for this caller. A translation is deleted after "
        f"{KEEP_SECONDS // 60} minutes, or on DeepL's route once it is downloaded. Send the file "
        "again, with the same key."
    )
