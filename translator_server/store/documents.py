"""Uploaded files, and their translations until those are fetched.

A document is a row in the database, and a few files named `ID.PART` in the folder `documents`
beside it. The row is written first, so a file with no row is a leftover, and is deleted.

A front that translates a document holds a lock on one of those files. The system releases the lock
when the process dies, so another front can then claim the document. One transaction marks it as
done and charges for it, so no crash can charge twice, or not at all.

Where `data_dir` cannot be written, a document goes to a second database of the same form, in a
temporary folder that lasts as long as the process.
"""

import logging
import os
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, get_args

from translator_server.errors import NotFoundError, OverloadedError, StoreBusyError, StoreError
from translator_server.store.database import Database, disk_errors, try_lock
from translator_server.store.usage import Reservation, Usage

if TYPE_CHECKING:
    from sqlite3 import Connection

    from filelock import BaseFileLock

logger = logging.getLogger(__name__)

DocumentPart = Literal["source", "options", "result", "warnings", "lock"]
State = Literal["queued", "translating", "done", "error"]

# A document is kept this long after it has ended.
KEEP_SECONDS = 30 * 60
# One that has not ended is kept this long after its upload, or after it was last claimed.
KEEP_UNFINISHED_SECONDS = 24 * 60 * 60
# One that may not have reached its client is kept this long, for a retry.
KEEP_FOR_RETRY_SECONDS = 5 * 60
MAX_BYTES = 2 * 2**30
# Each document counts as at least this large, which bounds their number too.
MIN_DOCUMENT_BYTES = 64 * 2**10

_TEMPORARY_PREFIX = "translator-documents-"
# Matches the name of a document's file. Nothing else in the folder is ever deleted.
_FILE_NAME = re.compile(rf"[0-9A-F]{{32}}\.(?:{'|'.join(get_args(DocumentPart))})")
_IS_UNFINISHED = "state IN ('queued', 'translating')"


@dataclass(frozen=True)
class Sender:
    # The caller's name, which is empty on a server with no keys.
    name: str
    address: str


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
        return _folder(self.database) / f"{self.id}.{part}"

    def open(self, part: DocumentPart) -> BinaryIO:
        try:
            return self.path(part).open("rb")
        except FileNotFoundError:
            raise not_found() from None

    def read(self, part: DocumentPart) -> bytes:
        with self.open(part) as file:
            return file.read()


_COLUMNS = ", ".join(field.name for field in fields(StoredDocument)[1:])


class DocumentStore:
    def __init__(self, database: Database, usage: Usage) -> None:
        self.clock: Callable[[], float] = time.time
        self.closed = threading.Event()
        self._database = database
        self._usage = usage
        # The temporary database, with the lock that shows other servers that it is in use.
        self._temporary: tuple[Database, BaseFileLock] | None = None
        self._making_temporary = threading.Lock()
        self._claims: dict[StoredDocument, BaseFileLock] = {}

    def add(
        self,
        sender: Sender,
        parts: Mapping[DocumentPart, bytes],
        key_digest: bytes = b"",
        models: str = "",
    ) -> StoredDocument:
        """Save a new document, or raise if its sender has no room left."""
        row = secrets.token_hex(16).upper(), sender.name, sender.address, key_digest, models
        try:
            return self._add(StoredDocument(self._database, *row), parts)
        except StoreBusyError:
            raise
        except StoreError as error:
            return self._add(StoredDocument(self._temporary_database(error), *row), parts)

    def find(self, document_id: str) -> StoredDocument:
        for document in self._select("id = ?", document_id):
            return document
        raise not_found()

    def unfinished(self, models: str) -> Iterator[StoredDocument]:
        """Yield those that were sent to a front with these models, oldest first."""
        return self._select(f"{_IS_UNFINISHED} AND models = ?", models)

    def claim(self, document: StoredDocument) -> bool:
        """Become the one front that translates a document. After True, call `release`."""
        with disk_errors():
            lock = try_lock(document.path("lock"))
        if lock is None:
            return False
        try:
            with document.database.writing() as connection:
                changed = connection.execute(
                    "UPDATE documents SET state = 'translating', attempts = attempts + 1, "
                    f"expires = ? WHERE id = ? AND attempts = ? AND {_IS_UNFINISHED}",
                    [self.clock() + KEEP_UNFINISHED_SECONDS, document.id, document.attempts],
                ).rowcount
            if changed:
                self._claims[document] = lock
            return bool(changed)
        finally:
            if self._claims.get(document) is not lock:
                lock.release()

    def release(self, document: StoredDocument) -> None:
        self._claims.pop(document).release()

    def put_back(self, document: StoredDocument) -> None:
        """Queue a claimed document again, without counting the interrupted attempt."""
        with document.database.writing() as connection:
            connection.execute(
                "UPDATE documents SET state = 'queued', attempts = ? "
                f"WHERE id = ? AND {_IS_UNFINISHED}",
                [document.attempts, document.id],
            )

    def finish(
        self,
        document: StoredDocument,
        parts: Mapping[DocumentPart, bytes],
        name: str,
        media_type: str,
        reservation: Reservation,
    ) -> None:
        """Save a document's result, and spend the reservation."""
        _write(document, parts)
        is_durable = document.database is self._database
        transaction = (
            self._usage.spending(reservation) if is_durable else document.database.writing()
        )
        with transaction as connection:
            self._end(connection, document, "done", _size(parts))
            connection.execute(
                "UPDATE documents SET name = ?, media_type = ?, characters = ? WHERE id = ?",
                [name, media_type, reservation.characters, document.id],
            )
        if not is_durable:
            reservation.spend()
        _delete(document, "source", "options")

    def fail(self, document: StoredDocument, message: str) -> None:
        # On a full disk, this makes room for the transaction.
        _delete(document, "source", "options", "result", "warnings")
        with document.database.writing() as connection:
            self._end(connection, document, "error", MIN_DOCUMENT_BYTES)
            connection.execute(
                "UPDATE documents SET error = ? WHERE id = ?", [message, document.id]
            )

    def mark_fetched(self, document: StoredDocument) -> None:
        """Allow the document to be deleted early, if its sender's next upload needs the room."""
        with document.database.writing() as connection:
            connection.execute("UPDATE documents SET was_fetched = 1 WHERE id = ?", [document.id])

    def expire_soon(self, document: StoredDocument) -> None:
        with document.database.writing() as connection:
            connection.execute(
                "UPDATE documents SET was_fetched = 1, expires = min(expires, ?) WHERE id = ?",
                [self.clock() + KEEP_FOR_RETRY_SECONDS, document.id],
            )

    def remove(self, document: StoredDocument) -> None:
        _delete(document, *get_args(DocumentPart))
        with document.database.writing() as connection:
            connection.execute("DELETE FROM documents WHERE id = ?", [document.id])

    def sweep(self) -> None:
        """Delete the documents that have expired, and every file that has no row."""
        for database in self._databases():
            with suppress(StoreError), database.writing() as connection:
                connection.execute("DELETE FROM documents WHERE expires <= ?", [self.clock()])
                kept = {row[0] for row in connection.execute("SELECT id FROM documents")}
                for path in _folder(database).iterdir():
                    if _FILE_NAME.fullmatch(path.name) and path.stem not in kept:
                        path.unlink(missing_ok=True)

    def close(self) -> None:
        self.closed.set()
        for document in list(self._claims):
            with suppress(StoreError):
                self.put_back(document)
        if self._temporary:
            database, lock = self._temporary
            lock.release()
            database.delete_with_folder()

    def _add(self, document: StoredDocument, parts: Mapping[DocumentPart, bytes]) -> StoredDocument:
        with document.database.writing() as connection:
            _folder(document.database).mkdir(mode=0o700, exist_ok=True)
            _make_room(connection, document)
            # It has no `models` yet, so no front claims it before its files are whole.
            connection.execute(
                "INSERT INTO documents (id, sender, address, key_digest, bytes, expires) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                [
                    *(document.id, document.sender, document.address, document.key_digest),
                    *(_size(parts), self.clock() + KEEP_UNFINISHED_SECONDS),
                ],
            )
        if not parts:
            return document
        try:
            _write(document, parts)
            with document.database.writing() as connection:
                connection.execute(
                    "UPDATE documents SET models = ? WHERE id = ?", [document.models, document.id]
                )
        except StoreError:
            self.remove(document)
            raise
        return document

    def _end(
        self, connection: "Connection", document: StoredDocument, state: State, size: int
    ) -> None:
        changed = connection.execute(
            "UPDATE documents SET state = ?, bytes = ?, expires = ? "
            f"WHERE id = ? AND {_IS_UNFINISHED}",
            [state, size, self.clock() + KEEP_SECONDS, document.id],
        )
        if not changed.rowcount:
            raise not_found()

    def _select(self, condition: str, value: str) -> Iterator[StoredDocument]:
        query = f"SELECT {_COLUMNS} FROM documents WHERE {condition} AND expires > ? ORDER BY rowid"
        for database in self._databases():
            with database.reading() as connection:
                values = [value, self.clock()]
                rows = connection.execute(query, values).fetchall() if connection else []
            yield from (StoredDocument(database, *row) for row in rows)

    def _databases(self) -> list[Database]:
        """List the databases in use. The temporary one is first, as the other may be damaged."""
        databases = [self._temporary[0], self._database] if self._temporary else [self._database]
        return [each for each in databases if each.exists() and _folder(each).exists()]

    def _temporary_database(self, cause: StoreError) -> Database:
        with self._making_temporary, disk_errors():
            if self._temporary is None:
                logger.warning("A restart will lose the documents that arrive now. %s", cause)
                folder = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX))
                lock = try_lock(folder / "lock")
                assert lock
                self._temporary = Database(folder / self._database.path.name), lock
            return self._temporary[0]


def remove_abandoned_folders() -> None:
    """Delete the temporary folders of servers that were killed."""
    for documents in Path(tempfile.gettempdir()).glob(f"{_TEMPORARY_PREFIX}*/documents"):
        with suppress(OSError):
            if lock := try_lock(documents.parent / "lock"):
                lock.release()
                shutil.rmtree(documents.parent)


def not_found() -> NotFoundError:
    """Someone else's document gets the same error as one that does not exist."""
    return NotFoundError(
        f"There is no such file for this caller. A translation is deleted after "
        f"{KEEP_SECONDS // 60} minutes. Send the file again, with the same key."
    )


def _make_room(connection: "Connection", new: StoredDocument) -> None:
    """Keep a sender's share below the free space, so that others can still upload.

    Past that, delete its oldest fetched documents, and raise if it has none.

    Callers with no key are told apart by their addresses. The files of a row that is deleted here
    go with the next sweep.
    """
    is_own = "sender = :sender AND (sender != '' OR address = :address)"
    values = {"sender": new.sender, "address": new.address}
    while True:
        own, total = connection.execute(
            f"SELECT total(bytes * ({is_own})), total(bytes) FROM documents", values
        ).fetchone()
        if own < MAX_BYTES - total:
            return
        deleted = connection.execute(
            "DELETE FROM documents WHERE rowid = "
            f"(SELECT min(rowid) FROM documents WHERE was_fetched AND {is_own})",
            values,
        )
        if not deleted.rowcount:
            raise OverloadedError("Too many files are waiting. Fetch yours, or try again later.")


def _folder(database: Database) -> Path:
    return database.path.with_name("documents")


def _size(parts: Mapping[DocumentPart, bytes]) -> int:
    return max(MIN_DOCUMENT_BYTES, sum(map(len, parts.values())))


def _write(document: StoredDocument, parts: Mapping[DocumentPart, bytes]) -> None:
    for part, data in parts.items():
        with disk_errors():
            document.path(part).touch(mode=0o600)
            with document.path(part).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())


def _delete(document: StoredDocument, *parts: DocumentPart) -> None:
    for part in parts:
        # What cannot be deleted now, such as an open file on Windows, is left to the sweep.
        with suppress(OSError):
            document.path(part).unlink()
