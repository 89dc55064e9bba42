"""What the lock is to keep of a new output: its strings' hashes, and what they have replaced."""

from collections.abc import Iterator

from translator_server.files.keyed.entries import Entry
from translator_server.files.keyed.matching import Match, names
from translator_server.files.records import NO_SOURCE, Change, Record, Stamp, digest, stamps


def record_of(match: Match, entry: Entry) -> Record:
    """Return the record of an entry of the new output."""
    if not entry.group:
        if match.author is None and isinstance(match.record, str):
            return match.record
        source = digest(match.entry.text) if match.author else NO_SOURCE
        return str(Stamp(source, digest(entry.written), match.author or "person"))
    pairs = zip(match.present(), entry.entries, strict=True)
    if entry.is_list:
        return [record_of(*pair) for pair in pairs]
    return {
        name: record_of(inner, inner_entry)
        for name, (inner, inner_entry) in zip(names(entry.entries), pairs, strict=True)
        if _is_recorded(inner)
    }


def _is_recorded(match: Match) -> bool:
    if match.record is not None or match.author:
        return True
    if match.source:
        return bool(match.source.group)
    # The source may take up a disused key for another text. A bilingual entry would show that.
    return any(leaf.entry.translation is None for leaf in match.leaves())


def _written(match: Match, entry: Entry) -> Iterator[tuple[Match, str]]:
    yield match, entry.written
    for pair in zip(match.present(), entry.entries, strict=bool(entry.group)):
        yield from _written(*pair)


def replaced(root: Match, tree: Entry) -> Iterator[Change]:
    """Yield each translation by a person that the new output no longer has, for any reason."""
    matches = list(root.leaves())
    now = dict(_written(root, tree))
    moved = {match.moved_from for match in matches}
    ours = {stamp.written for stamp in stamps(root.record) if stamp.author != "person"}
    for match in matches:
        old = match.output
        if old is None or old.written in ("", now.get(match)) or match in moved or match.is_ours():
            continue
        is_completed = match.is_translated and match.author == "person"
        # gettext copies our own translations to other keys, as its guesses.
        if not is_completed and not (old.is_guess and digest(old.written) in ours):
            yield Change("replaced", match.path, old.written)
