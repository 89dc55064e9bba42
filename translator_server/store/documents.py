"""Uploaded files, and their translations until those are fetched.

A document's row is written first, so a file with no row is a leftover, and is deleted.

A front that translates a document holds a lock on one of its files. The system releases the lock
when the process dies, so another front can then claim the document. One transaction marks it as
done and charges for it, so no crash can charge twice, or not at all.

Where `data_dir` cannot be written, a document goes to a `TemporaryDatabase`.
"""

import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from sqlite3 import Connection
from typing import TYPE_CHECKING, get_args

from translator_server.errors import OverloadedError, StoreBusyError, StoreError
from translator_server.store.database import Database, assignments
from translator_server.store.disk import disk_errors, try_lock
from translator_server.store.stored_document import (
    KEEP_SECONDS,
    DocumentPart,
    Parts,
    StoredDocument,
    folder_of,
    not_found,
)
from translator_server.store.temporary import TemporaryDatabase
from translator_server.store.usage import Reservation, Usage

if TYPE_CHECKING:
    from filelock import BaseFileLock

logger = logging.getLogger(__name__)

# A document that has not ended is kept this long after its upload, or after it was last claimed.
KEEP_UNFINISHED_SECONDS = 24 * 60 * 60
# One that may not have reached its client is kept this long, for a retry.
KEEP_FOR_RETRY_SECONDS = 5 * 60
MAX_BYTES = 2 * 2**30
# Each document counts as at least this large, which bounds their number too.
MIN_DOCUMENT_BYTES = 64 * 2**10

# Matches the name of a document's file. Nothing else in the folder is ever deleted.
_FILE_NAME = re.compile(rf"[0-9A-F]{{32}}\.(?:{'|'.join(get_args(DocumentPart))})")
_IS_UNFINISHED = "state IN ('queued', 'translating')"


@dataclass(frozen=True)
class Sender:
    # The caller's name, which is empty on a server with no keys.
    name: str
    address: str


_COLUMNS = ", ".join(field.name for field in fields(StoredDocument)[1:])


class DocumentStore:
    def __init__(self, database: Database, usage: Usage) -> None:
        self.clock: Callable[[], float] = time.time
        self.closed = threading.Event()
        self._database = database
        self._usage = usage
        self._temporary: TemporaryDatabase | None = None
        self._making_temporary = threading.Lock()
        self._claims: dict[StoredDocument, BaseFileLock] = {}

    def add(
        self, sender: Sender, parts: Parts, key_digest: bytes = b"", models: str = ""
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
            if document.database.change(
                "UPDATE documents SET state = 'translating', attempts = attempts + 1, "
                f"expires = ? WHERE id = ? AND attempts = ? AND {_IS_UNFINISHED}",
                *(self.clock() + KEEP_UNFINISHED_SECONDS, document.id, document.attempts),
            ):
                self._claims[document] = lock
        finally:
            if document not in self._claims:
                lock.release()
        return document in self._claims

    def release(self, document: StoredDocument) -> None:
        self._claims.pop(document).release()

    def put_back(self, document: StoredDocument) -> None:
        """Queue a claimed document again, without counting the interrupted attempt."""
        with document.database.writing() as connection:
            _update_unfinished(connection, document, state="queued", attempts=document.attempts)

    def finish(
        self,
        document: StoredDocument,
        parts: Parts,
        name: str,
        media_type: str,
        reservation: Reservation,
    ) -> None:
        """Save a document's result, and spend the reservation."""
        document.write(parts)
        is_durable = document.database is self._database
        transaction = (
            self._usage.spending(reservation) if is_durable else document.database.writing()
        )
        with transaction as connection:
            result = {"name": name, "media_type": media_type, "characters": reservation.characters}
            self._end(connection, document, state="done", bytes=_size(parts), **result)
        if not is_durable:
            reservation.spend()
        document.delete("source", "options")

    def fail(self, document: StoredDocument, message: str) -> None:
        # On a full disk, this makes room for the transaction.
        document.delete("source", "options", "result", "warnings")
        with document.database.writing() as connection:
            self._end(connection, document, state="error", bytes=MIN_DOCUMENT_BYTES, error=message)

    def mark_fetched(self, document: StoredDocument, keep_seconds: float = KEEP_SECONDS) -> None:
        """Allow the document to be deleted early, if its sender's next upload needs the room."""
        statement = "UPDATE documents SET was_fetched = 1, expires = min(expires, ?) WHERE id = ?"
        document.database.change(statement, self.clock() + keep_seconds, document.id)

    def expire_soon(self, document: StoredDocument) -> None:
        self.mark_fetched(document, KEEP_FOR_RETRY_SECONDS)

    def remove(self, document: StoredDocument) -> None:
        document.delete(*get_args(DocumentPart))
        document.database.change("DELETE FROM documents WHERE id = ?", document.id)

    def sweep(self) -> None:
        """Delete the documents that have expired, and every file that has no row."""
        for database in self._databases():
            with suppress(StoreError), database.writing() as connection:
                connection.execute("DELETE FROM documents WHERE expires <= ?", [self.clock()])
                kept = {row[0] for row in connection.execute("SELECT id FROM documents")}
                for path in folder_of(database).iterdir():
                    if _FILE_NAME.fullmatch(path.name) and path.stem not in kept:
                        path.unlink(missing_ok=True)

    def close(self) -> None:
        self.closed.set()
        for document in list(self._claims):
            with suppress(StoreError):
                self.put_back(document)
        if self._temporary:
            self._temporary.delete()

    def _add(self, document: StoredDocument, parts: Parts) -> StoredDocument:
        with document.database.writing() as connection:
            folder_of(document.database).mkdir(mode=0o700, exist_ok=True)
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
            document.write(parts)
            with document.database.writing() as connection:
                _update_unfinished(connection, document, models=document.models)
        except StoreError:
            self.remove(document)
            raise
        return document

    def _end(self, connection: Connection, document: StoredDocument, **columns: object) -> None:
        expires = self.clock() + KEEP_SECONDS
        if not _update_unfinished(connection, document, expires=expires, **columns):
            raise not_found()

    def _select(self, condition: str, value: str) -> Iterator[StoredDocument]:
        query = f"SELECT {_COLUMNS} FROM documents WHERE {condition} AND expires > ? ORDER BY rowid"
        for database in self._databases():
            for row in database.rows(query, value, self.clock()):
                yield StoredDocument(database, *row)

    def _databases(self) -> list[Database]:
        """List the databases in use. The temporary one is first, as the other may be damaged."""
        databases = filter(None, (self._temporary, self._database))
        return [each for each in databases if each.exists() and folder_of(each).exists()]

    def _temporary_database(self, cause: StoreError) -> Database:
        with self._making_temporary, disk_errors():
            if self._temporary is None:
                logger.warning("A restart will lose the documents that arrive now. %s", cause)
                self._temporary = TemporaryDatabase()
            return self._temporary


def _update_unfinished(connection: Connection, document: StoredDocument, **columns: object) -> bool:
    statement = f"UPDATE documents SET {assignments(columns)} WHERE id = ? AND {_IS_UNFINISHED}"
    return connection.execute(statement, [*columns.values(), document.id]).rowcount > 0


def _make_room(connection: Connection, new: StoredDocument) -> None:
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


def _size(parts: Parts) -> int:
    return max(MIN_DOCUMENT_BYTES, sum(map(len, parts.values())))
