"""Files of keyed strings, such as an app's, which are kept up to date string by string.

A filter only describes such a file, as a tree of `entries`. `matching` lines that tree up with the
`existing` output's and with the lock's records, and `planning` decides what becomes of each string.
`splicing` then copies what is new or changed into the output. The filter reads that text again, and
translates those strings where they stand, just as it does in a file that has no output yet.
`recording` makes the lock's new records, and `regrouping` fits old ones to a plural's new keys.
"""

from collections.abc import Callable
from contextlib import suppress

from translator_server.errors import UnsupportedFileError
from translator_server.files.keyed.entries import Entry, Reader
from translator_server.files.keyed.existing import MergeError, read_existing, refuse_if_foreign
from translator_server.files.keyed.matching import Match, can_merge, match_entries
from translator_server.files.keyed.planning import plan
from translator_server.files.keyed.recording import record_of, replaced
from translator_server.files.keyed.regrouping import carry_records
from translator_server.files.keyed.splicing import Splicer
from translator_server.files.passes import FilePass, Part
from translator_server.files.records import Change
from translator_server.files.xml_elements import copy_declarations


def translate_entries(
    source: Part,
    read: Reader,
    is_xml: bool = False,
    prepare: Callable[[Part], Part] = lambda existing: existing,
) -> Part:
    """Translate a file of keyed strings. Return the part that is to be written.

    `prepare` may edit the existing output before it is read.
    """
    file = source.file
    source, tree = _read_settled(source, read, None)
    if any(leaf.translation is not None for leaf in tree.leaves()):
        file.declared_target = tree.language
    if file.is_foreign(tree.language) and _clear_translations(source, tree):
        source = source.reopened(file)
        tree = read(source, None)
    output = old_tree = None
    is_prepared = False
    if existing := read_existing(file):
        output = prepare(existing)
        is_prepared, old_tree = output.is_changed, tree
        if output.text != source.text:
            output, old_tree = _read_settled(output, read, tree)
        if tree.group != old_tree.group:
            name = output.file.name
            raise MergeError(f"{name} has another shape, version or delimiter. Check -o.")
        if not can_merge(tree, old_tree):
            # An empty output with no place for entries, such as `{}`, is written anew.
            output = old_tree = None
    root = match_entries(Match(None, tree, old_tree, file.record))
    carry_records(root)
    changes = plan(file, root)
    if file.is_recorded:
        file.changes = changes

    part, new_tree = source, tree
    if output and old_tree:
        if is_prepared:
            # `prepare` has edited it, so it has to be written.
            changes.append(Change("moved"))
        _check_language(file, root, old_tree)
        if not any(change.alters_output for change in changes):
            file.record = record_of(root, old_tree)
            # A part without edits keeps the output's bytes: the reader's are no reason to write.
            return Part(file, output.text)
        Splicer(source, output).splice(root)
        part = output.reopened(file)
        if is_xml:
            copy_declarations(source, part)
            part = part.reopened(file)
        new_tree = _read_spliced(part, read, root)
    _translate(source, part, root, new_tree)
    if file.is_writing and file.is_recorded:
        # A pass of its own, so that reading again repeats no warning.
        new_tree = read(part.reopened(FilePass(file.name, file.target)), tree)
        file.changes += replaced(root, new_tree)
        file.record = record_of(root, new_tree)
    return part


def _read_settled(part: Part, read: Reader, source: Entry | None) -> tuple[Part, Entry]:
    """Return the part with any edits of the reader's, and its tree."""
    tree = read(part, source)
    if part.is_changed:
        part = part.reopened(part.file)
        tree = read(part, source)
    return part, tree


def _clear_translations(source: Part, tree: Entry) -> bool:
    """A bilingual file in another language is only a template. Tell whether it had any."""
    translated = [leaf for leaf in tree.leaves() if leaf.translation and leaf.translate]
    for leaf in translated:
        leaf.clear()
    if translated:
        source.position = 0
        source.warn(
            "mixed_languages",
            f"The file's own translations are in '{str(tree.language)[:40]}', so the result leaves "
            f"them out. If they are in '{source.file.target}', correct the file's language.",
        )
    return bool(translated)


def _check_language(file: FilePass, root: Match, output: Entry) -> None:
    """Refuse an existing output in another language. With no target given, take its language."""
    refuse_if_foreign(file, output.language)
    file.declared_target = output.language or file.declared_target
    # The detector is slow to load, so it is only for an unknown file that is to gain text.
    is_unknown = file.record is None and not output.language and not file.is_writing
    if is_unknown and any(match.author in ("model", "copy") for match in root.leaves()):
        translations = {entry.written for entry in output.leaves() if entry.translate}
        file.existing_texts = list(translations - {entry.text for entry in root.entry.leaves()})


def _read_spliced(part: Part, read: Reader, root: Match) -> Entry:
    """What was copied may not fit its new place, as an alias of YAML without its anchor."""

    def is_as_planned(match: Match, entry: Entry) -> bool:
        inner = match.present()
        return len(inner) == len(entry.entries) and all(map(is_as_planned, inner, entry.entries))

    with suppress(UnsupportedFileError):
        if is_as_planned(root, tree := read(part, root.source)):
            return tree
    raise MergeError(
        f"The existing translation of {part.file.name} would be broken by the new strings. Give it "
        "the source's anchors and plural forms, or add the strings by hand."
    )


def _translate(source: Part, part: Part, match: Match, entry: Entry) -> None:
    if not (match.is_translated or entry.group):
        return
    warning = match.entry.warning or (match.output and match.output.warning)
    for pair in () if warning else zip(match.present(), entry.entries, strict=True):
        _translate(source, part, *pair)
    if not (warning or entry.translate):
        return
    part.position, part.hint = entry.start, _hint(match)
    if original := match.source:
        part.source_line = source.line_at(original.value[0] if original.value else original.start)
    if warning:
        part.warn(*warning, entry.text)
    elif entry.translate:
        entry.translate()


def _hint(match: Match) -> str:
    """A key that is the text itself, as in PO, tells a model nothing."""
    entry = match.entry
    key = "" if entry.text.startswith(entry.key) and entry.key else match.path
    facts = {"Key": key, "Comment": entry.comment.strip()}
    return "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
