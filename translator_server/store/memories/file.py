"""One memory's units, in a SQLite file of their own.

So an import locks nothing that others use, and one memory's size shows in no other's timing.

A source is found by its key, which `pipeline.memory.matching` makes of its words. Releases may
differ in what they take for words, so each makes the keys anew when it first uses a file.

Similar sources are found by MinHash: each is listed under the few smallest hashes of its pairs of
neighbouring words, and texts that share most of their pairs are likely to share one of those.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from difflib import SequenceMatcher
from itertools import chain, groupby, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from translator_server.errors import BadRequestError, StoreError, UnsupportedFileError
from translator_server.languages.codes import closeness, kin, normalise
from translator_server.messages import MemoryEntry
from translator_server.pipeline.memory.matching import key_of, read_stored
from translator_server.store.database import Database
from translator_server.store.memories import tmx
from translator_server.store.memories.tmx import Unit, Variant
from translator_server.text.prose import UNSPACED, single_spaced
from translator_server.version import __version__

# A memory's file has a schema of its own. See `database.MIGRATIONS` for how to change it.
MIGRATIONS = (
    (
        # A row is a `Variant`. Only a source has a `key`. Units are numbered from 1, with no gap.
        """CREATE TABLE texts (
            unit INTEGER NOT NULL,
            language TEXT NOT NULL,
            xml TEXT NOT NULL,
            key INTEGER,
            changed TEXT NOT NULL
        )""",
        "CREATE INDEX texts_by_unit ON texts (unit)",
        "CREATE INDEX texts_by_key ON texts (key) WHERE key IS NOT NULL",
        "CREATE TABLE hashes (hash INTEGER NOT NULL, unit INTEGER NOT NULL)",
        "CREATE INDEX units_by_hash ON hashes (hash, unit)",
        "CREATE TABLE languages (language TEXT, is_source INTEGER, UNIQUE (language, is_source))",
    ),
)
# A file's `application_id` tells which release has made its keys.
_RELEASE = zlib.crc32(__version__.encode()) >> 1
_HASHES_A_TEXT = 4
_UNITS_A_HASH = 20
# An example shares at least this part of its words with the text.
_MIN_SIMILARITY = 0.5
_UNITS_A_PAGE = 500
# These are values of `closeness`: that of `pt` to `pt-BR`, and that of `pt-PT`.
_NO_REGION = 3
_OTHER_REGION = 2
# Matches a word, such as `house`, or one character of a script with no spaces, such as `你`.
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")

# Of the sources that share a key, only the last thousand are read, which bounds a lookup's time.
_PAIRS = """
    SELECT source.key, source.language, source.xml, target.language, target.xml, target.changed
    FROM json_each(?) AS wanted
    CROSS JOIN texts AS source ON source.rowid IN (
        SELECT rowid FROM texts WHERE {} = wanted.value AND key IS NOT NULL
        ORDER BY rowid DESC LIMIT 1000
    )
    CROSS JOIN texts AS target ON target.unit = source.unit AND target.language != source.language
    ORDER BY target.rowid DESC
"""


class Summary(NamedTuple):
    # This is the language of the first source, or empty.
    source: str
    targets: list[str]
    unit_count: int


class MemoryFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def fill(self, tmx_path: Path, name: str) -> int:
        """Make the file anew from a TMX file, and return how many units were skipped."""
        for leftover in self.path.parent.glob(f"{self.path.name}*"):
            leftover.unlink()
        added = skipped = 0
        now = _now()
        with self._writing() as connection:
            # It is several times as fast to build the indexes at the end.
            indexes = connection.execute(
                "SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE INDEX%'"
            ).fetchall()
            for index, _ in indexes:
                connection.execute(f"DROP INDEX {index}")
            for unit in tmx.read_tmx(tmx_path, name):
                if unit:
                    added += 1
                    _add(connection, added, unit, now)
                else:
                    skipped += 1
            if skipped and not added:
                raise UnsupportedFileError(
                    f"No unit of {name} has both a text in its srclang and a translation."
                )
            for _, statement in indexes:
                connection.execute(statement)
        return skipped

    def correct(self, pairs: Iterable[tuple[Variant, Variant]]) -> None:
        """Give each unit that has the source this translation, or else add a unit."""
        with self._writing() as connection:
            # Changes that outgrew the cache would lock readers out until the end. This is 64 MiB.
            connection.execute("PRAGMA cache_size = -65536")
            for source, target in pairs:
                now = _now()
                target = target._replace(changed=now)
                language = normalise(target.language)
                numbers = _units_with(connection, source)
                for number in numbers:
                    unit = _units(connection, "?", number)[number]
                    kept = [each for each in unit if normalise(each.language) != language]
                    is_for_any = all(each.is_source for each in unit)
                    connection.execute("DELETE FROM texts WHERE unit = ?", [number])
                    _add(connection, number, [*kept, target._replace(is_source=is_for_any)], now)
                if not numbers:
                    _add(connection, _unit_count(connection) + 1, [source, target], now)

    def prepare(self) -> None:
        """Create the file if there is none, and bring its keys up to date."""
        self.correct([])

    def summary(self) -> Summary:
        with self._reading() as connection:
            rows = connection.execute("SELECT * FROM languages ORDER BY rowid").fetchall()
            source = next((language for language, is_source in rows if is_source), "")
            targets = {tag for tag, is_source in rows if tag != source or not is_source}
            return Summary(source, sorted(targets), _unit_count(connection))

    def page(self, after: int, size: int, text: str = "", any_case: bool = True) -> dict[int, Unit]:
        """Return, by their numbers, the next units that have the text in any language."""
        fold = str.casefold if any_case else str

        def has(xml: str) -> bool:
            return not text or fold(text) in fold(tmx.plain_text(xml))

        numbers = "SELECT DISTINCT unit FROM texts WHERE unit > ? AND has(xml) ORDER BY 1 LIMIT ?"
        with self._reading() as connection:
            connection.create_function("has", 1, has)
            return _units(connection, numbers, after, size)

    def as_tmx(self) -> Iterator[str]:
        """Each page is read in a transaction of its own, so a slow client holds up no change."""
        summary = self.summary()
        yield tmx.HEAD.format(summary.source or tmx.ANY_SOURCE)
        for start in range(0, summary.unit_count, _UNITS_A_PAGE):
            yield "".join(map(tmx.as_tu, self.page(start, _UNITS_A_PAGE).values()))
        yield tmx.TAIL

    def find(
        self, keys: Collection[int], source: str | None, target: str | None
    ) -> dict[int, list[MemoryEntry]]:
        with self._reading() as connection:
            is_current = _has_current_keys(connection)
            found = _entries(connection, "key", keys, source, target, tmx.tagged_text)
        if is_current:
            return found
        self.prepare()
        return self.find(keys, source, target)

    def nearest(self, text: str, source: str | None, target: str | None) -> list[tuple[str, str]]:
        listed = "SELECT unit FROM hashes WHERE hash = ? ORDER BY unit DESC LIMIT ?"
        with self._reading() as connection:
            rows = [connection.execute(listed, [each, _UNITS_A_HASH]) for each in _hashes(text)]
            numbers = {number for some in rows for (number,) in some}
            found = _entries(connection, "unit", numbers, source, target, tmx.plain_text)
        oldest_first = reversed(list(chain(*found.values())))
        entries = sorted(oldest_first, key=attrgetter("is_for_region", "changed"))
        latest = {entry.source: entry.target for entry in entries}
        words = _words(text)
        similarity = {each: SequenceMatcher(None, _words(each), words).ratio() for each in latest}
        ranked = sorted(latest, key=similarity.__getitem__, reverse=True)
        return [(each, latest[each]) for each in ranked if similarity[each] >= _MIN_SIMILARITY]

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        # A `Database` runs one transaction at a time. With one each, readers do not wait in line.
        with Database(self.path, MIGRATIONS).reading() as connection:
            # A file that is missing, or was cut to nothing, would read as an empty memory.
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                raise StoreError(
                    "The memory's file is gone. Unless it was just deleted, restore the folder "
                    "'memories' of data_dir."
                )
            yield connection

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with Database(self.path, MIGRATIONS).writing() as connection:
            if not _has_current_keys(connection):
                connection.create_function("key_of", 1, _key)
                connection.execute(
                    "UPDATE texts SET key = key_of(xml) WHERE key AND key != key_of(xml)"
                )
                connection.execute(f"PRAGMA application_id = {_RELEASE}")
            yield connection


def _has_current_keys(connection: Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == _RELEASE)


def _now() -> str:
    """The microseconds put the corrections of one second in order."""
    return datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%SZ%f")


def _key(xml: str) -> int:
    return key_of(read_stored(tmx.tagged_text(xml)))


def _add(connection: Connection, number: int, unit: Unit, now: str) -> None:
    for language, xml, is_source, changed in unit:
        # A date in the future would outrank every correction.
        row = number, language, xml, _key(xml) if is_source else None, min(changed, now)
        connection.execute("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", row)
        connection.execute("INSERT OR IGNORE INTO languages VALUES (?, ?)", (language, is_source))
        if is_source:
            hashes = [(each, number) for each in _hashes(tmx.plain_text(xml))]
            connection.executemany("INSERT INTO hashes VALUES (?, ?)", hashes)


def _unit_count(connection: Connection) -> int:
    return connection.execute("SELECT max(unit) FROM texts").fetchone()[0] or 0


def _units(connection: Connection, numbers: str, *values: int) -> dict[int, Unit]:
    """`numbers` is SQL for the units' numbers, and `values` are its parameters."""
    rows = connection.execute(
        "SELECT unit, language, xml, key IS NOT NULL, changed FROM texts "
        f"WHERE unit IN ({numbers}) ORDER BY unit, rowid",
        values,
    ).fetchall()
    by_unit = groupby(rows, itemgetter(0))
    return {number: [Variant(*row[1:]) for row in group] for number, group in by_unit}


def _units_with(connection: Connection, source: Variant) -> set[int]:
    """Find the units whose source a person would read as this one, whatever codes it has."""
    text = single_spaced(tmx.plain_text(source.xml)).strip()
    rows = connection.execute(
        "SELECT unit, language, xml FROM texts WHERE key = ?", [_key(source.xml)]
    )
    return {
        number
        for number, language, xml in rows
        if closeness(language, source.language) >= _NO_REGION
        and single_spaced(tmx.plain_text(xml)).strip() == text
    }


def _entries(
    connection: Connection,
    column: str,
    values: Collection[int],
    source: str | None,
    target: str | None,
    as_text: Callable[[str], str],
) -> dict[int, list[MemoryEntry]]:
    """Return, by their keys, the entries that fit the languages, the last added first.

    A translation for `pt-PT` does not fit `pt-BR`. It fits `pt`, but ranks below one for that.
    """
    rows = connection.execute(_PAIRS.format(column), [json.dumps(list(values))]).fetchall()
    if not target and len({kin(row[3]) for row in rows}) > 1:
        raise BadRequestError("The memory has several languages. Give a target.")
    found = defaultdict(list)
    for key, source_language, source_xml, language, target_xml, changed in rows:
        serves = not target or closeness(target, language) >= _NO_REGION
        fits = serves or closeness(language, target or "") not in (0, _OTHER_REGION)
        if fits and (not source or closeness(source, source_language)):
            texts = as_text(source_xml), as_text(target_xml)
            found[key].append(MemoryEntry(*texts, "<" in target_xml, serves, changed))
    return found


def _words(text: str) -> Sequence[str]:
    return _WORD.findall(text.lower())


def _hashes(text: str) -> list[int]:
    pairs = pairwise(["", *_words(text), ""])
    return sorted({zlib.crc32(" ".join(pair).encode()) for pair in pairs})[:_HASHES_A_TEXT]
