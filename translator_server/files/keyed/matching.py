"""Finds, for each entry of a source, its counterpart in the output and its record in the lock.

Entries are matched by their keys. A list has none, so there the lock is the link: it has the hashes
of each element's source and translation. An element is known by all its hashes, or else by one that
only it has, such as an id's. One that is still unknown has been edited in its place.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from translator_server.files.keyed.entries import Entry
from translator_server.files.records import NO_SOURCE, Record, Stamp, digest, stamps

# These are the hashes of the strings in a list's element.
_Hashes = list[str]


@dataclass(slots=True, eq=False)
class Match:
    """One entry, as far as the source, the existing output and the lock each have it."""

    parent: "Match | None"
    source: Entry | None = None
    output: Entry | None = None
    record: Record | None = None
    # Whether the output's entry has to go even if a person wrote it, because it is in the way.
    is_displaced: bool = False
    # These are in the order that the output is to have.
    inner: list["Match"] = field(default_factory=list)

    # `planning` fills in the rest. Only a present entry is in the new output.
    is_present: bool = True
    # "value" takes just that range from the source, and "entry" all of it.
    copies: Literal["value", "entry"] | None = None
    is_translated: bool = False
    # This is the match whose translation this one takes over.
    moved_from: "Match | None" = None
    # If this is set, the entry gets a new record with this author.
    author: str | None = None

    @property
    def entry(self) -> Entry:
        entry = self.source or self.output
        assert entry
        return entry

    @property
    def stamp(self) -> Stamp | None:
        return Stamp.read(self.record)

    def is_ours(self) -> bool:
        """Tell whether we wrote the output's string, and no person has changed it since."""
        stamp = self.stamp
        return bool(stamp and self.output and stamp.is_ours(self.output.written))

    def is_copy(self) -> bool:
        """Tell whether the output's string is still what we took from the source."""
        stamp = self.stamp
        return bool(stamp and stamp.author == "copy" and self.is_ours())

    @property
    def keys(self) -> list[str]:
        above = self.parent.keys if self.parent else []
        return [*above, self.entry.key] if self.entry.key else above

    @property
    def path(self) -> str:
        return ".".join(self.keys)

    def present(self) -> list["Match"]:
        return [each for each in self.inner if each.is_present]

    def leaves(self) -> Iterator["Match"]:
        if not self.entry.group:
            yield self
        for each in self.inner:
            yield from each.leaves()


def names(entries: Sequence[Entry]) -> list[str]:
    """Return the names of a group's entries in the lock. Equal keys are numbered."""
    plain = [f"{each.key}|{each.variant}" if each.variant else each.key for each in entries]
    seen = defaultdict[str, int](int)
    numbered = []
    for name in plain:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}|#{seen[name]}")
    return numbered


def match_entries(match: Match) -> Match:
    """Give the match of a group its inner ones, at any depth."""
    if not match.entry.group:
        return match
    sources = match.source.entries if match.source else []
    outputs = match.output.entries if match.output else []
    pair = _by_content if match.entry.is_list else _by_key
    for inner in pair(match, sources, outputs):
        inner.is_displaced |= match.is_displaced
        new, old = inner.source, inner.output
        if new and old and not can_merge(new, old):
            displaced = Match(match, None, old, inner.record, is_displaced=True)
            match.inner.append(match_entries(displaced))
            inner.output = inner.record = None
        match.inner.append(match_entries(inner))
    return match


def can_merge(source: Entry, output: Entry) -> bool:
    has_room = output.entries or output.content_start is not None or not source.entries
    return source.group == output.group and bool(has_room)


def _by_key(parent: Match, sources: list[Entry], outputs: list[Entry]) -> list[Match]:
    records = parent.record if isinstance(parent.record, dict) else {}
    by_name = {
        name: Match(parent, None, output, records.get(name))
        for name, output in zip(names(outputs), outputs, strict=True)
    }
    by_source = []
    for name, source in zip(names(sources), sources, strict=True):
        match = by_name.get(name) or Match(parent)
        match.source = source
        by_source.append(match)
    return _woven(list(by_name.values()), by_source)


def _by_content(parent: Match, sources: list[Entry], outputs: list[Entry]) -> list[Match]:
    if not outputs:
        return [Match(parent, source) for source in sources]
    written = [[digest(leaf.written) for leaf in each.leaves()] for each in outputs]
    texts = [[digest(leaf.text) for leaf in each.leaves()] for each in sources]
    if isinstance(parent.record, list):
        known = [stamps(record) for record in parent.record]
        old = [Match(parent, record=record) for record in parent.record]
        # An element that has lost its source must go, or all later ones would be out of place.
        for match, each in zip(old, known, strict=True) if parent.source else ():
            match.is_displaced = any(stamp.source != NO_SOURCE for stamp in each)
        places = _places(written, [[stamp.written for stamp in each] for each in known])
        by_output = [Match(parent) if at is None else old[at] for at in places]
        places = _places(texts, [[stamp.source for stamp in each] for each in known])
    else:
        # With no lock, the position is a guide only if both lists are of one length.
        old = by_output = [Match(parent, is_displaced=bool(parent.source)) for _ in outputs]
        places = _places(texts, written, by_position=len(sources) == len(outputs))
    by_source = [Match(parent) if at is None else old[at] for at in places]
    for match, output in zip(by_output, outputs, strict=True):
        match.output = output
    for match, source in zip(by_source, sources, strict=True):
        match.source, match.is_displaced = source, False
    # A person's order stays, unless the source's has changed.
    order = [place for place in places if place is not None]
    return _woven(by_output, by_source) if order == sorted(order) else _woven(by_source, by_output)


def _places(
    elements: list[_Hashes], known: list[_Hashes], by_position: bool = True
) -> list[int | None]:
    """Return each element's place among the known ones, or None if it is new."""
    places: list[int | None] = [None] * len(elements)
    free = dict(enumerate(known))

    def take(index: int, place: int) -> None:
        if places[index] is None and free.pop(place, None) is not None:
            places[index] = place

    if len(elements) == len(known):
        for index, hashes in enumerate(elements):
            if sorted(hashes) == sorted(known[index]):
                take(index, index)
    equals = defaultdict(list)
    for place in reversed(free):
        equals[tuple(sorted(free[place]))].append(place)
    for index, hashes in enumerate(elements):
        if places[index] is None and (candidates := equals[tuple(sorted(hashes))]):
            take(index, candidates.pop())

    counts = Counter(each for hashes in known for each in hashes)
    owners = {each: place for place in free for each in free[place] if counts[each] == 1}
    for index, hashes in enumerate(elements):
        for place, _ in Counter(owners[each] for each in hashes if each in owners).most_common(1):
            take(index, place)

    following = 0
    for index in range(len(elements) if by_position else 0):
        take(index, following)
        if (taken := places[index]) is not None:
            following = taken + 1
    return places


def _woven(main: list[Match], others: list[Match]) -> list[Match]:
    """Return `main` with the matches that it lacks, each after the one it follows in `others`."""
    known = set(main)
    after: dict[Match | None, list[Match]] = defaultdict(list)
    previous = None
    for match in others:
        if match in known:
            previous = match
        else:
            after[previous].append(match)
    return after[None] + [each for match in main for each in (match, *after.get(match, ()))]
