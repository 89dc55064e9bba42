"""The SQLite file: its schema, its migrations, and transactions on it.

Each transaction has a connection of its own. So none crosses a fork or a thread, and the server
recovers by itself once a disk has room again. The journal is SQLite's default, because a database
in WAL mode cannot be read on a read-only disk.
"""

import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from translator_server.errors import StoreBusyError, StoreError
from translator_server.store.disk import store_error

logger = logging.getLogger(__name__)

# A transaction waits this long for one of another thread or process.
LOCK_WAIT_SECONDS = 5.0

# Each step is a list of statements, and a database's `user_version` counts the steps that it has
# had. To change the schema, add a step. Never edit one that was released.
Migrations = tuple[tuple[str, ...], ...]
MIGRATIONS: Migrations = (
    (
        # `revision` is random, and changes whenever a dictionary does.
        """CREATE TABLE glossaries (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            owner TEXT NOT NULL,
            name TEXT NOT NULL,
            created TEXT NOT NULL,
            revision TEXT NOT NULL
        )""",
        "CREATE INDEX glossaries_by_owner ON glossaries (owner)",
        # `entries` is TSV. It stands last, so that a list of glossaries does not have to read it.
        """CREATE TABLE dictionaries (
            glossary_id TEXT NOT NULL REFERENCES glossaries (id) ON DELETE CASCADE,
            source TEXT NOT NULL,
            target TEXT NOT NULL,
            entry_count INTEGER NOT NULL,
            bytes INTEGER NOT NULL,
            entries TEXT NOT NULL,
            UNIQUE (glossary_id, source, target)
        )""",
        """CREATE TABLE usage (
            month TEXT NOT NULL,
            name TEXT NOT NULL,
            characters INTEGER NOT NULL,
            requests INTEGER NOT NULL,
            PRIMARY KEY (month, name)
        )""",
    ),
    (
        # `StoredDocument` explains the columns. `expires` is in seconds since 1970.
        """CREATE TABLE documents (
            id TEXT NOT NULL PRIMARY KEY,
            sender TEXT NOT NULL,
            address TEXT NOT NULL,
            key_digest BLOB NOT NULL,
            bytes INTEGER NOT NULL,
            expires REAL NOT NULL,
            models TEXT NOT NULL DEFAULT '',
            state TEXT NOT NULL DEFAULT 'queued',
            attempts INTEGER NOT NULL DEFAULT 0,
            was_fetched INTEGER NOT NULL DEFAULT 0,
            error TEXT NOT NULL DEFAULT '',
            name TEXT NOT NULL DEFAULT '',
            media_type TEXT NOT NULL DEFAULT '',
            characters INTEGER NOT NULL DEFAULT 0
        )""",
    ),
    (
        # `StoredMemory` explains the columns. A memory that is in use never `expires`.
        """CREATE TABLE memories (
            id TEXT NOT NULL PRIMARY KEY,
            owner TEXT NOT NULL,
            name TEXT NOT NULL,
            created TEXT NOT NULL,
            state TEXT NOT NULL DEFAULT 'awaiting_input',
            bytes INTEGER NOT NULL,
            skipped INTEGER NOT NULL DEFAULT 0,
            error TEXT NOT NULL DEFAULT '',
            expires REAL
        )""",
        """CREATE TABLE exports (
            id TEXT NOT NULL PRIMARY KEY,
            memory_id TEXT NOT NULL,
            caller TEXT NOT NULL,
            expires REAL NOT NULL
        )""",
        # This has the ids of glossaries and of memories.
        "CREATE TABLE shared (id TEXT NOT NULL PRIMARY KEY)",
    ),
)


def timestamp(seconds_ahead: float = 0) -> str:
    """Return the time as DeepL writes it, such as "2026-12-01T09:30:00.000Z"."""
    moment = datetime.now(timezone.utc) + timedelta(seconds=seconds_ahead)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _too_busy(verb: str) -> StoreBusyError:
    return StoreBusyError(f"The store is too busy to be {verb}. Try again shortly.")


def assignments(columns: Iterable[str]) -> str:
    return ", ".join(f"{column} = ?" for column in columns)


class Database:
    def __init__(self, path: Path, migrations: Migrations | None = None) -> None:
        self.path = path
        self._migrations = migrations or MIGRATIONS
        # Threads queue on this lock. SQLite only polls for its own, which can starve a waiter.
        self._lock = threading.Lock()
        # Why the last write failed. A cause is logged once, however often it strikes.
        self._write_failure: str | None = None

    def exists(self) -> bool:
        """A file that this user cannot reach, as in another's home, counts as absent."""
        try:
            return self.path.stat().st_size > 0
        except OSError:
            return False

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(query, values).fetchall()

    def change(self, statement: str, *values: object) -> int:
        """Return how many rows have changed."""
        with self.writing() as connection:
            return connection.execute(statement, values).rowcount

    @contextmanager
    def reading(self, wait: float = LOCK_WAIT_SECONDS) -> Iterator[sqlite3.Connection]:
        """Read one consistent state. This creates no file: where there is none, all is empty."""
        with self._connection("read", wait) as connection:
            version = self._version(connection)
            if 0 < version < len(self._migrations):
                with suppress(sqlite3.OperationalError), connection:
                    connection.execute("BEGIN IMMEDIATE")
                    self._migrate(connection)
            if version < len(self._migrations):
                self._pretend_tables(connection)
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All the block's changes are on the disk when it ends, or none if it raises."""
        try:
            with self._connection("written", LOCK_WAIT_SECONDS, create=True) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                # Overwrite deleted terms and file names, instead of leaving them in free pages.
                connection.execute("PRAGMA secure_delete = ON")
                # Make a commit survive a power cut.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")
                self._migrate(connection)
                yield connection
                connection.execute("COMMIT")
                has_changes = connection.total_changes > 0
        except StoreError as error:
            if str(error) != self._write_failure:
                logger.error("%s: %s", self.path, error)
            self._write_failure = str(error)
            raise
        if self._write_failure and has_changes:
            logger.info("%s can be written again.", self.path)
            self._write_failure = None

    @contextmanager
    def _connection(
        self, verb: str, wait: float, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        """Closing the connection rolls back what was not committed."""
        if not self._lock.acquire(timeout=wait):
            raise _too_busy(verb)
        try:
            if create:
                self._create_privately()
            path = self.path if create or self.exists() else ":memory:"
            with closing(sqlite3.connect(path, timeout=wait, isolation_level=None)) as connection:
                yield connection
        except (OSError, sqlite3.DatabaseError) as error:
            if str(error) == "database is locked":
                raise _too_busy(verb) from None
            cause = error.strerror if isinstance(error, OSError) else error
            raise store_error(verb, cause) from None
        finally:
            self._lock.release()

    def _create_privately(self) -> None:
        if not self.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        # A restored backup may be readable by all. Only the file's owner can change that.
        if (mode := self.path.stat().st_mode) & 0o077:
            with suppress(OSError):
                self.path.chmod(mode & 0o700)

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StoreError(
                "A newer version of the server wrote the store. Upgrade this one, or give it "
                "another data_dir."
            )
        return version

    def _pretend_tables(self, connection: sqlite3.Connection) -> None:
        """Stand in for missing tables, as an old file on a read-only disk has, with empty ones."""
        connection.execute("PRAGMA temp_store = MEMORY")
        for statements in self._migrations[self._version(connection) :]:
            for statement in statements:
                if statement.startswith("CREATE TABLE"):
                    connection.execute(statement.replace("TABLE", "TEMP TABLE", 1))

    def _migrate(self, connection: sqlite3.Connection) -> None:
        version = self._version(connection)
        for number, statements in enumerate(self._migrations[version:], version + 1):
            for statement in statements:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")
