"""The hashes of a whole source and a whole output, which save reading their strings.

They change with any string, so on a line of their own they would make any two git branches
conflict. A run therefore appends them to the first of the lock's lines that it changes anyway, and
leaves earlier ones where they are. After a merge none of them fits, and the strings are read.
"""

import json
import re
from typing import NamedTuple

from translator_server.files.records import Record, Stamp, digest

# Matches a version at the end of a string's record. The group is its fields, with colons.
_VERSION = re.compile(r' @(\w{12}:[\w:]+)(?=")')
# Matches the end of a line of JSON that has a string's record, with any version.
_RECORD_END = re.compile(rf'(?:{_VERSION.pattern})?"(?=,?$)')


class Version(NamedTuple):
    stamp: Stamp
    # With these files, there was nothing left to do for each of these `fingerprint`s.
    settled: tuple[str, ...] = ()


def fingerprint(record: Record, settings: object) -> str:
    return digest(repr(settings) + _VERSION.sub("", json.dumps(record, sort_keys=True)))


def versions_in(record: Record) -> list[Version]:
    found = (each.split(":") for each in _VERSION.findall(json.dumps(record)))
    return [Version(Stamp(*fields[:3]), tuple(fields[3:])) for fields in found]


def with_version(record: Record, old: Record | None, version: Version) -> Record:
    """Add a version to the first string whose line differs from `old`, or else to the nearest."""
    lines, old_lines = (
        json.dumps(each, indent=0, sort_keys=True).splitlines() for each in (record, old)
    )
    first = next((i for i, line in enumerate(lines) if [line] != old_lines[i : i + 1]), 0)
    ending = f' @{":".join(version.stamp + version.settled)}"'
    for index in (*range(first, len(lines)), *reversed(range(first))):
        lines[index], is_added = _RECORD_END.subn(ending, lines[index])
        if is_added:
            break
    versioned: Record = json.loads("".join(lines))
    return versioned
