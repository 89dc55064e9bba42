"""The stored glossaries. A glossary has an owner, and a dictionary for each language pair."""

import secrets
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from sqlite3 import Connection

from translator_server.config.keys import OPERATOR, Caller
from translator_server.errors import ConflictError, NotFoundError, StoreError, TooLargeError
from translator_server.glossary import Glossary, Pair, StoredGlossary
from translator_server.store.database import LOCK_WAIT_SECONDS, Database, timestamp
from translator_server.store.entries import MAX_ENTRIES, from_tsv, to_tsv, too_many_entries
from translator_server.store.ownership import COLUMNS, IS_VISIBLE, Owned, no_room, set_shared

Dictionaries = Mapping[Pair, Mapping[str, str]]

MAX_DICTIONARIES = 200
MAX_GLOSSARY_BYTES = 10 * 2**20
# These two hold for each owner.
MAX_GLOSSARIES = 1000
MAX_OWNER_BYTES = 256 * 2**20

# A glossary in use is compared with the database this often, as another server may have changed it.
RECHECK_SECONDS = 1.0
# If the database is locked for longer than this, a request goes on with the glossary in memory.
_RECHECK_WAIT_SECONDS = 0.1
# The glossaries in use are cached in about this much memory.
_MAX_KEPT_BYTES = 256 * 2**20
# An entry and its place in the index take this much beside its text.
_BYTES_AN_ENTRY = 600

_DESCRIBE = f"""
    SELECT {COLUMNS}, coalesce(nullif(revision, ''), '0'), source, target, entry_count
    FROM glossaries LEFT JOIN dictionaries ON glossary_id = id
    WHERE {{}} ORDER BY number, source, target
"""


@dataclass(frozen=True)
class Description(Owned):
    # This changes with each edit.
    revision: str
    entry_counts: dict[Pair, int] = field(default_factory=dict)


@dataclass
class _Kept:
    """A cached glossary. The pipeline's index of it lives as long as this does."""

    glossary: StoredGlossary
    description: Description
    bytes: int
    # When it was last compared with the database.
    checked: float = field(default_factory=time.monotonic)


class Glossaries:
    def __init__(self, database: Database) -> None:
        self._database = database
        # An LRU cache. Entries are added and removed only inside transactions, which run one at a
        # time, so a slow reader cannot put back a glossary from before an edit.
        self._kept: OrderedDict[str, _Kept] = OrderedDict()
        self._lock = threading.Lock()

    def describe_all(self, caller: Caller) -> list[Description]:
        with self._database.reading() as connection:
            return _describe(connection, IS_VISIBLE, caller.is_admin, caller.name)

    def describe(self, caller: Caller, glossary_id: str) -> Description:
        with self._database.reading() as connection:
            return _visible(connection, caller, glossary_id)

    def entries(self, caller: Caller, glossary_id: str, pair: Pair) -> str:
        """Return a dictionary as TSV."""
        with self._database.reading() as connection:
            if pair not in _visible(connection, caller, glossary_id).entry_counts:
                raise _no_dictionary(pair)
            return _entries(connection, glossary_id, pair)

    def create(self, caller: Caller, name: str, dictionaries: Dictionaries) -> Description:
        glossary_id = str(uuid.uuid4())
        with self._database.writing() as connection:
            connection.execute(
                "INSERT INTO glossaries (id, owner, name, created, revision) VALUES (?,?,?,?,'')",
                [glossary_id, caller.name, name, timestamp()],
            )
            _put(connection, glossary_id, dictionaries)
            return _visible(connection, caller, glossary_id)

    def update(
        self, caller: Caller, glossary_id: str, name: str | None, added: Dictionaries
    ) -> Description:
        """Rename a glossary, and add entries to it. They replace those for the same terms."""
        with self._editing(caller, glossary_id) as connection:
            _rename(connection, glossary_id, name)
            merged = {}
            for pair, terms in added.items():
                earlier = _entries(connection, glossary_id, pair)
                merged[pair] = {**from_tsv(earlier), **terms} if earlier else terms
            _put(connection, glossary_id, merged)
            return _visible(connection, caller, glossary_id)

    def replace(
        self,
        caller: Caller,
        glossary_id: str,
        dictionaries: Dictionaries,
        name: str | None = None,
        revision: str | None = None,
    ) -> None:
        """Replace dictionaries and the name, unless `revision` is given and out of date."""
        with self._editing(caller, glossary_id) as connection:
            current = _visible(connection, caller, glossary_id).revision
            if revision not in (None, current):
                raise ConflictError("Someone else has changed the glossary. Read it again.")
            _rename(connection, glossary_id, name)
            _put(connection, glossary_id, dictionaries)

    def delete_dictionary(self, caller: Caller, glossary_id: str, pair: Pair) -> None:
        with self._editing(caller, glossary_id) as connection:
            deleted = connection.execute(
                "DELETE FROM dictionaries WHERE glossary_id = ? AND source = ? AND target = ?",
                [glossary_id, *pair],
            )
            if not deleted.rowcount:
                raise _no_dictionary(pair)

    def delete(self, caller: Caller, glossary_id: str) -> None:
        with self._editing(caller, glossary_id) as connection:
            connection.execute("DELETE FROM glossaries WHERE id = ?", [glossary_id])
            set_shared(connection, glossary_id, False)

    def share(self, glossary_id: str, is_shared: bool) -> None:
        with self._editing(OPERATOR, glossary_id) as connection:
            set_shared(connection, glossary_id, is_shared)

    def find(self, caller: Caller, glossary_id: str) -> StoredGlossary:
        """Return a glossary to translate with. It is the same object until the glossary changes."""
        with self._lock:
            kept = self._kept.get(glossary_id)
            is_due = kept is None or time.monotonic() - kept.checked >= RECHECK_SECONDS
            if kept:
                self._kept.move_to_end(glossary_id)
                if is_due:
                    # While this request checks, the others go on with what is kept.
                    kept.checked = time.monotonic()
        if is_due:
            try:
                kept = self._load(glossary_id, _RECHECK_WAIT_SECONDS if kept else LOCK_WAIT_SECONDS)
            except StoreError:
                if kept is None:
                    raise
        if kept is None or not kept.description.is_visible_to(caller):
            raise _not_found()
        return kept.glossary

    def _load(self, glossary_id: str, wait: float) -> _Kept | None:
        with self._database.reading(wait) as connection:
            kept = self._kept.get(glossary_id)
            found = _describe(connection, "id = ?", glossary_id)
            if not found:
                self._forget(glossary_id)
                return None
            if kept is None or kept.description != found[0]:
                kept = _read(connection, found[0])
                self._keep(glossary_id, kept)
            return kept

    def _keep(self, glossary_id: str, kept: _Kept) -> None:
        with self._lock:
            self._kept[glossary_id] = kept
            total = sum(each.bytes for each in self._kept.values())
            while total > _MAX_KEPT_BYTES and len(self._kept) > 1:
                total -= self._kept.popitem(last=False)[1].bytes

    def _forget(self, glossary_id: str) -> None:
        with self._lock:
            self._kept.pop(glossary_id, None)

    @contextmanager
    def _editing(self, caller: Caller, glossary_id: str) -> Iterator[Connection]:
        if not self._database.exists():
            raise _not_found()
        with self._database.writing() as connection:
            _visible(connection, caller, glossary_id).check_change(caller)
            yield connection
            connection.execute(
                "UPDATE glossaries SET revision = ? WHERE id = ?",
                [secrets.token_hex(8), glossary_id],
            )
            self._forget(glossary_id)


def _visible(connection: Connection, caller: Caller, glossary_id: str) -> Description:
    for description in _describe(connection, "id = ?", glossary_id):
        if description.is_visible_to(caller):
            return description
    raise _not_found()


def _describe(connection: Connection, condition: str, *values: object) -> list[Description]:
    found: dict[str, Description] = {}
    for row in connection.execute(_DESCRIBE.format(condition), values):
        *fields, source, target, entry_count = row
        description = found.setdefault(row[0], Description(*fields))
        if source is not None:
            description.entry_counts[source, target] = entry_count
    return list(found.values())


def _rename(connection: Connection, glossary_id: str, name: str | None) -> None:
    if name:
        connection.execute("UPDATE glossaries SET name = ? WHERE id = ?", [name, glossary_id])


def _entries(connection: Connection, glossary_id: str, pair: Pair) -> str:
    row = connection.execute(
        "SELECT entries FROM dictionaries WHERE glossary_id = ? AND source = ? AND target = ?",
        [glossary_id, *pair],
    ).fetchone()
    return row[0] if row else ""


def _read(connection: Connection, description: Description) -> _Kept:
    dictionaries = {}
    memory = 0
    for pair, entry_count in description.entry_counts.items():
        tsv = _entries(connection, description.id, pair)
        dictionaries[pair] = Glossary(from_tsv(tsv))
        # The index holds a term twice more.
        memory += 3 * len(tsv.encode()) + _BYTES_AN_ENTRY * entry_count
    return _Kept(StoredGlossary(dictionaries), description, memory)


def _put(connection: Connection, glossary_id: str, dictionaries: Dictionaries) -> None:
    """Write these dictionaries in place of those of their pairs. Raise if that passes a limit."""
    for pair, terms in dictionaries.items():
        tsv = to_tsv(terms)
        connection.execute(
            "INSERT OR REPLACE INTO dictionaries VALUES (?, ?, ?, ?, ?, ?)",
            [glossary_id, *pair, len(terms), len(tsv.encode()), tsv],
        )
    count, entries, size = connection.execute(
        "SELECT count(*), total(entry_count), total(bytes) FROM dictionaries WHERE glossary_id = ?",
        [glossary_id],
    ).fetchone()
    if entries > MAX_ENTRIES:
        raise too_many_entries()
    if count > MAX_DICTIONARIES or size > MAX_GLOSSARY_BYTES:
        raise TooLargeError(
            f"A glossary takes {MAX_DICTIONARIES} dictionaries and {MAX_GLOSSARY_BYTES} bytes at "
            "most. Split it."
        )
    count, size = connection.execute(
        "SELECT count(DISTINCT id), total(bytes) "
        "FROM glossaries LEFT JOIN dictionaries ON glossary_id = id "
        "WHERE owner = (SELECT owner FROM glossaries WHERE id = ?)",
        [glossary_id],
    ).fetchone()
    if count > MAX_GLOSSARIES or size > MAX_OWNER_BYTES:
        raise no_room(MAX_GLOSSARIES, "glossaries", MAX_OWNER_BYTES)


def _not_found() -> NotFoundError:
    return NotFoundError("There is no such glossary for this key. GET /v3/glossaries lists them.")


def _no_dictionary(pair: Pair) -> NotFoundError:
    return NotFoundError(
        f"The glossary has no dictionary for {pair[0]} -> {pair[1]}. GET /v3/glossaries lists "
        "its pairs."
    )
