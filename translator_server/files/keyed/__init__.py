"""Files of keyed strings, such as an app's, which are kept up to date string by string.

A filter only describes such a file, as a tree of `entries`. `matching` lines that tree up with the
`existing` output's and with the lock's records, and `planning` decides what becomes of each string.
`splicing` then copies what is new or changed into the output. The filter reads that text again, and
translates those strings where they stand, just as it does in a file that has no output yet.
"""

from collections.abc import Callable, Iterator

from translator_server.files.keyed.entries import Entry
from translator_server.files.keyed.existing import check_language, other_shape, read_existing
from translator_server.files.keyed.matching import Match, can_merge, match_entries, names
from translator_server.files.keyed.planning import is_ours, plan
from translator_server.files.keyed.splicing import Splicer
from translator_server.files.passes import FilePass, Part
from translator_server.files.records import NO_SOURCE, Change, Record, Stamp, digest, stamps
from translator_server.files.xml_elements import copy_declarations


def translate_entries(
    source: Part,
    read: Callable[[Part], Entry],
    is_xml: bool = False,
    prepare: Callable[[Part], Part] = lambda existing: existing,
) -> Part:
    """Translate a file of keyed strings. Return the part that is to be written.

    `prepare` may edit the existing output before it is read.
    """
    file = source.file
    tree = read(source)
    output = old_tree = None
    if existing := read_existing(file):
        output = prepare(existing)
        old_tree = tree if output.text == source.text else read(output)
        if tree.group != old_tree.group:
            raise other_shape(output)
        if not can_merge(tree, old_tree):
            output = old_tree = None
    root = match_entries(tree, old_tree, file.record)
    changes = plan(file, root)
    if file.is_recorded:
        file.changes = changes

    part = source
    if output and old_tree:
        if output.is_changed:
            changes.append(Change("moved"))
        _check_language(file, root, old_tree)
        if not any(change.alters_output for change in changes):
            file.record = _record(root, old_tree)
            return output
        Splicer(source, output).splice(root)
        part = output.reopened(file)
        if is_xml:
            copy_declarations(source, part)
            part = part.reopened(file)
        tree = read(part)
    _translate(source, part, root, tree)
    if file.is_writing and file.is_recorded:
        # A pass of its own, so that reading again repeats no warning.
        tree = read(part.reopened(FilePass(file.name, file.target)))
        file.changes += _replaced(root, tree)
        file.record = _record(root, tree)
    return part


def _check_language(file: FilePass, root: Match, output: Entry) -> None:
    """The detector is slow to load, so it is only for an unknown file that is to gain text."""
    translations: set[str] = set()
    if file.record is None and any(m.author in ("model", "copy") for m in root.leaves()):
        translations = {entry.written for entry in output.leaves() if entry.translate}
        translations -= {entry.text for entry in root.entry.leaves()}
    check_language(file, output.language, translations)


def _translate(source: Part, part: Part, match: Match, entry: Entry) -> None:
    for inner, inner_entry in zip(match.present(), entry.entries, strict=True):
        _translate(source, part, inner, inner_entry)
    if entry.translate and (match.is_translated or entry.group):
        part.position = entry.start
        if original := match.source:
            part.source_line = source.line_at(
                original.value[0] if original.value else original.start
            )
        part.hint = _hint(match)
        entry.translate()


def _hint(match: Match) -> str:
    """A key that is the text itself, as in PO, tells a model nothing."""
    entry = match.entry
    key = "" if entry.text.startswith(entry.key) and entry.key else match.path
    facts = {"Key": key, "Comment": entry.comment.strip()}
    return "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)


def _record(match: Match, entry: Entry) -> Record:
    """Return the record of an entry of the new output."""
    if not entry.group:
        if match.author is None and isinstance(match.record, str):
            return match.record
        source = digest(match.entry.text) if match.author else NO_SOURCE
        return str(Stamp(source, digest(entry.written), match.author or "person"))
    pairs = zip(match.present(), entry.entries, strict=True)
    if entry.is_list:
        return [_record(*pair) for pair in pairs]
    return {
        name: _record(inner, inner_entry)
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


def _replaced(root: Match, tree: Entry) -> Iterator[Change]:
    """Yield each translation by a person that the new output no longer has, for any reason."""
    matches = list(root.leaves())
    now = dict(_written(root, tree))
    moved = {match.moved_from for match in matches}
    ours = {stamp.written for stamp in stamps(root.record) if stamp.author != "person"}
    for match in matches:
        old = match.output
        if old is None or old.written in ("", now.get(match)) or match in moved or is_ours(match):
            continue
        is_completed = match.is_translated and match.author == "person"
        # gettext copies our own translations to other keys, as its guesses.
        if not is_completed and not (old.is_guess and digest(old.written) in ours):
            yield Change("replaced", match.path, old.written)
