"""The translation memories: who owns each, and its way from an upload to a file of units.

A memory is a row in the database, and files named `ID.PART` in the folder `memories` beside it.

    awaiting_input → processing → completed or failed
    ID.awaited       ID.tmx       ID.sqlite3

Each state is saved once its file is whole on the disk, so an import that a crash cuts short starts
over from its upload. A row that has expired is swept away with its files, and so is a deleted one.
"""

import logging
import secrets
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from sqlite3 import Connection
from typing import IO, Literal

from translator_server.child import Child
from translator_server.config.keys import OPERATOR, Caller, digest
from translator_server.errors import NotFoundError, StoreError, UnsupportedFileError
from translator_server.store.database import Database, assignments, timestamp
from translator_server.store.disk import disk_errors, try_lock, write_durably
from translator_server.store.memories.file import MemoryFile
from translator_server.store.memories.tmx import Variant
from translator_server.store.ownership import COLUMNS, IS_VISIBLE, Owned, no_room, set_shared

logger = logging.getLogger(__name__)

State = Literal["awaiting_input", "processing", "completed", "failed"]

# These two hold for each owner. An import under way counts with the size of its upload.
MAX_MEMORIES = 1000
MAX_OWNER_BYTES = 8 * 2**30
# The address of an upload or a download lasts this long, and so does a failed import's message.
KEEP_SECONDS = 60 * 60


@dataclass(frozen=True)
class StoredMemory(Owned):
    """A memory's row. The job that imports a memory has the same id."""

    state: State
    bytes: int
    # The import skipped this many units, or failed with this message.
    skipped: int
    error: str


class Memories:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.folder = database.path.with_name("memories")
        # `find` keeps its answers for a second, or until this count of changes grows, so that a
        # translation seldom waits for the database.
        self._changes = 0
        self._find = lru_cache(1024)(lambda caller, memory_id, _: self.describe(caller, memory_id))

    def describe_all(self, caller: Caller) -> list[StoredMemory]:
        condition = f"state = 'completed' AND {IS_VISIBLE}"
        return self._select(condition, caller.is_admin, caller.name)

    def describe(self, caller: Caller, memory_id: str) -> StoredMemory:
        for memory in self._select("id = ? AND state = 'completed'", memory_id):
            if memory.is_visible_to(caller):
                return memory
        raise NotFoundError(
            "There is no such memory for this key. GET /v3/translation_memories lists them."
        )

    def find(self, caller: Caller, memory_id: str) -> MemoryFile:
        moment = int(time.monotonic()), self._changes
        return self.file_of(self._find(caller, memory_id, moment).id)

    def file_of(self, memory_id: str) -> MemoryFile:
        return MemoryFile(self._path(memory_id, "sqlite3"))

    def create(self, caller: Caller, name: str) -> str:
        """Make an empty memory, and return its id."""
        memory_id = str(uuid.uuid4())
        self._add(caller, memory_id, name, 0)
        self.file_of(memory_id).prepare()
        self._complete(memory_id, 0)
        return memory_id

    def correct(
        self, caller: Caller, memory_id: str, pairs: Sequence[tuple[Variant, Variant]]
    ) -> None:
        memory, file = self.describe(caller, memory_id), self.file_of(memory_id)
        memory.check_change(caller)
        # Raise if the file is missing, as a write would start an empty one.
        file.summary()
        with self._database.writing() as connection:
            size = file.path.stat().st_size
            connection.execute("UPDATE memories SET bytes = ? WHERE id = ?", [size, memory_id])
            _check_room(connection, memory.owner)
        file.correct(pairs)

    def delete(self, caller: Caller, memory_id: str) -> None:
        self.describe(caller, memory_id).check_change(caller)
        self._update(memory_id, expires=0)
        self._changes += 1
        self._sweep()

    def share(self, memory_id: str, is_shared: bool) -> None:
        self.describe(OPERATOR, memory_id)
        with self._database.writing() as connection:
            set_shared(connection, memory_id, is_shared)
        self._changes += 1

    def begin_import(self, caller: Caller, name: str, size: int) -> tuple[str, str]:
        """Return the job's id, and the token for its upload."""
        token = secrets.token_urlsafe(32)
        self._add(caller, _id_of(token), name, size)
        with disk_errors():
            self._path(_id_of(token), "awaited").touch(mode=0o600)
        return _id_of(token), token

    def check_token(self, token: str) -> None:
        """Raise unless an upload may begin. This never waits for the database."""
        if not self._path(_id_of(token), "awaited").exists():
            raise no_job()

    def awaited(self, token: str) -> StoredMemory:
        for memory in self._select("id = ? AND state = 'awaiting_input'", _id_of(token)):
            return memory
        raise no_job()

    def receive(self, memory: StoredMemory, upload: IO[bytes]) -> threading.Thread:
        """Save an awaited upload, and return the thread that imports it."""
        path = self._path(memory.id, "tmx")
        with disk_errors():
            try:
                # Of two uploads with one token, only one can do this.
                self._path(memory.id, "awaited").rename(path)
            except FileNotFoundError:
                raise no_job() from None
        write_durably(path, upload)
        self._update(memory.id, state="processing", expires=None)
        return self._start_imports(memory.owner)

    def import_job(self, caller: Caller, job_id: str) -> StoredMemory | None:
        jobs = self._select("id = ?", job_id)
        return next((job for job in jobs if caller.may_use(job.owner)), None)

    def begin_export(self, caller: Caller, memory_id: str) -> str:
        """Return a token, which is the job's id too."""
        token = secrets.token_urlsafe(32)
        row = _id_of(token), self.describe(caller, memory_id).id, caller.name
        with self._database.writing() as connection:
            connection.execute("DELETE FROM exports WHERE expires <= ?", [time.time()])
            expires = time.time() + KEEP_SECONDS
            connection.execute("INSERT INTO exports VALUES (?, ?, ?, ?)", [*row, expires])
        return token

    def export_job(self, token: str) -> tuple[str, str]:
        """Return the memory's id, and the name of the caller that asked for it."""
        query = "SELECT memory_id, caller FROM exports WHERE id = ? AND expires > ?"
        for memory_id, caller_name in self._database.rows(query, _id_of(token), time.time()):
            return memory_id, caller_name
        raise no_job()

    def keep_up(self) -> None:
        """Take up the imports that a dead server has left, and delete what has expired."""
        with suppress(StoreError, OSError):
            if self.folder.exists():
                for owner in {each.owner for each in self._select("state = 'processing'")}:
                    self._start_imports(owner)
                self._sweep()

    def _start_imports(self, owner: str) -> threading.Thread:
        thread = threading.Thread(target=self._import_all, args=[owner], daemon=True)
        thread.start()
        return thread

    def _import_all(self, owner: str) -> None:
        """An owner's imports go one at a time, on the front that holds the owner's lock."""
        with suppress(StoreError), disk_errors():
            if lock := try_lock(self._path(_id_of(owner), "lock")):
                try:
                    while waiting := self._select("state = 'processing' AND owner = ?", owner):
                        self._import(waiting[0])
                finally:
                    lock.release()

    def _import(self, memory: StoredMemory) -> None:
        upload, file = self._path(memory.id, "tmx"), self.file_of(memory.id)
        try:
            # In a thread, minutes of parsing would take the GIL from every request.
            with closing(Child()) as child:
                skipped = child.call(partial(file.fill, upload, "The file"))
        except Exception as error:
            message = str(error)
            if not isinstance(error, UnsupportedFileError | StoreError):
                logger.error("An import failed with %s.", type(error).__name__)
                message = "The import broke off, perhaps for lack of memory. Send the file again."
            expires = time.time() + KEEP_SECONDS
            self._update(memory.id, state="failed", error=message, bytes=0, expires=expires)
            file.path.unlink(missing_ok=True)
        else:
            self._complete(memory.id, skipped)
        upload.unlink(missing_ok=True)

    def _complete(self, memory_id: str, skipped: int) -> None:
        size = self.file_of(memory_id).path.stat().st_size
        self._update(memory_id, state="completed", bytes=size, skipped=skipped, expires=None)

    def _add(self, caller: Caller, memory_id: str, name: str, size: int) -> None:
        with self._database.writing() as connection:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            connection.execute(
                "INSERT INTO memories (id, owner, name, created, bytes, expires) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                [memory_id, caller.name, name, timestamp(), size, time.time() + KEEP_SECONDS],
            )
            _check_room(connection, caller.name)

    def _update(self, memory_id: str, **values: str | float | None) -> None:
        statement = f"UPDATE memories SET {assignments(values)} WHERE id = ?"
        self._database.change(statement, *values.values(), memory_id)

    def _select(self, condition: str, *values: str | bool) -> list[StoredMemory]:
        query = (
            f"SELECT {COLUMNS}, state, bytes, skipped, error FROM memories WHERE {condition} "
            "AND (expires IS NULL OR expires > ?) ORDER BY rowid"
        )
        return [StoredMemory(*row) for row in self._database.rows(query, *values, time.time())]

    def _sweep(self) -> None:
        expired = self._database.rows("SELECT id FROM memories WHERE expires <= ?", time.time())
        for (memory_id,) in expired:
            with disk_errors():
                for path in self.folder.glob(f"{memory_id}.*"):
                    path.unlink(missing_ok=True)
            with self._database.writing() as connection:
                connection.execute("DELETE FROM memories WHERE id = ?", [memory_id])
                set_shared(connection, memory_id, False)

    def _path(self, memory_id: str, part: str) -> Path:
        return self.folder / f"{memory_id}.{part}"


def _id_of(token: str) -> str:
    """The id is a digest of the token, so that the token itself is stored nowhere."""
    return str(uuid.UUID(bytes=digest(token)[:16], version=4))


def _check_room(connection: Connection, owner: str) -> None:
    count, size = connection.execute(
        "SELECT count(*), total(bytes) FROM memories WHERE owner = ?", [owner]
    ).fetchone()
    if count > MAX_MEMORIES or size > MAX_OWNER_BYTES:
        raise no_room(MAX_MEMORIES, "memories", MAX_OWNER_BYTES)


def no_job() -> NotFoundError:
    return NotFoundError("This job is unknown, has expired, or has had its upload. Start another.")
