"""Carries the lock's records over when keys become a plural's forms, or stop being them.

The lock has one record for a whole plural, and one for each key that is not part of one.
"""

from collections import defaultdict

from translator_server.files.keyed.entries import Entry
from translator_server.files.keyed.matching import Match
from translator_server.files.records import NO_SOURCE, Stamp, digest, stamps


def carry_records(group: Match) -> None:
    """Give such strings their records, at any depth, so that they do not count as a person's."""
    # A group that used to hold nothing but a plural has that plural's record.
    records = group.record if isinstance(group.record, dict) else {"|plural": group.record}
    families: dict[str, list[Match]] = defaultdict(list)
    for match in group.inner:
        if match.entry.group:
            carry_records(match)
        elif match.output and match.output.forms and isinstance(match.record, dict):
            _restamp([match], stamps(match.record))
        elif match.entry.family is not None:
            families[match.entry.family].append(match)
    for key, family in families.items():
        if any(match.output and match.record is None for match in family):
            forms = [form for each in family if each.output for form in each.output.forms or ()]
            names = [f"{key}|plural", *(f"{key}_{form}" if key else form for form in forms)]
            _restamp(family, [stamp for name in names for stamp in stamps(records.get(name))])


def _restamp(family: list[Match], old: list[Stamp]) -> None:
    if not old:
        return
    is_current = _fits([match.source for match in family], [stamp.source for stamp in old])
    is_unedited = _fits([match.output for match in family], [stamp.written for stamp in old])
    authors = {stamp.author for stamp in old}
    author = authors.pop() if is_unedited and len(authors) == 1 else "person"
    for match in family:
        if match.output:
            source = digest(match.source.text) if is_current and match.source else NO_SOURCE
            match.record = str(Stamp(source, digest(match.output.written), author))


def _fits(entries: list[Entry | None], hashes: list[str]) -> bool:
    """Tell whether the hashes are those of the entries' texts, either joined or one by one."""
    texts = [text for e in entries if e for text in (e.forms.values() if e.forms else [e.text])]
    return sorted(hashes) in ([digest("\n".join(texts))], sorted(map(digest, texts)))
