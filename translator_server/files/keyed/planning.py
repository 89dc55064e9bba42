"""Decides for each string whether it stays, is copied, moves, is translated or goes."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

from translator_server.files.keyed.matching import Match
from translator_server.files.passes import FilePass
from translator_server.files.records import Change, ChangeKind, digest

# Matches a placeholder with a name or a number: `{{name}}`, `%{n}`, `{0,date}`, `%(n)s` or `%1`.
_NAMED = re.compile(r"\{\s*([\w.$]+)\s*[,:}]|%\((\w+)\)|%L?(\d\d?)(?![\w$.])")
# Matches a directive such as `%s` or `%2$.1f`. The groups are its position and its type.
_DIRECTIVE = re.compile(r"(?<![\d%])%(?:(\d+)\$)?[-+#0]?\d*(?:\.\d+)?l{0,2}([sdifu@])")
# Matches the start of an ICU argument with branches, such as `{n, plural,`.
_BRANCHING = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select)")


def plan(file: FilePass, root: Match) -> list[Change]:
    """Fill in the matches, and return what that does to the output."""
    leaves = list(root.leaves())
    _leave_out_companions(root)
    kinds = {each: _decide(file, each) for each in leaves if each.source and each.is_present}
    donors = set() if file.overwrite else _move_translations(leaves)
    kinds |= {match: "moved" for match in leaves if match.moved_from}
    for match in leaves:
        if match.source is None:
            match.is_present = not (match.is_displaced or match in donors or match.is_ours())
            if match not in donors:
                kinds[match] = "orphaned" if match.is_present else "removed"
    changes = [Change(kind, match.path) for match, kind in kinds.items() if kind]
    _settle_groups(root, changes)
    return changes


def _leave_out_companions(match: Match) -> None:
    """Add an entry that `goes_with` another to an existing group only if that one is added."""
    missing = [each for each in match.inner if each.output is None]
    added = {None} | {each.entry.key for each in missing if each.entry.goes_with is None}
    for inner in missing if match.output else ():
        inner.is_present = inner.entry.goes_with in added
    for inner in match.inner:
        if inner.output and inner.inner:
            _leave_out_companions(inner)


def _decide(file: FilePass, match: Match) -> ChangeKind | None:
    source, output = match.entry, match.output
    has_text = bool(source.translate and source.text)
    is_wanted = has_text and _is_chosen(file, match)
    # A bilingual source may bring a translation of its own.
    is_offered = bool(source.translation) and not (source.is_guess and file.is_recorded)
    if output is None:
        is_offered |= source.is_final
        match.is_translated = is_wanted and (source.is_partial or not is_offered)
        match.author = "model" if match.is_translated else "copy"
        return "new" if match.is_translated else "copied"

    is_current = _is_current(match) and not _is_withdrawn(file, match)
    if is_offered and source.translation != output.written and not output.is_shared:
        is_better = output.needs_review and not source.needs_review
        if is_better or match.is_ours() or not is_current:
            match.copies = "value" if source.is_movable and output.is_movable else "entry"
            match.author = "copy"
            return "copied"
    if is_current and not (is_wanted and file.overwrite):
        if match.stamp is None:
            match.author = "copy" if not is_wanted and output.written == source.text else "person"
        return "kept" if is_wanted and not match.is_ours() else None

    lacks_source = output.translation is None or output.text != source.text
    if not is_wanted:
        # A string that `--only` or `--skip` leaves out is updated only if it is a mere copy.
        if not lacks_source or (has_text and not (match.is_copy() and _is_reworded(match))):
            return None
        match.copies, match.author = "value", "copy"
        return "copied"
    match.copies = "value" if lacks_source else None
    match.is_translated = True
    is_shared_with_person = output.is_partial and not lacks_source and not match.is_ours()
    match.author = "person" if is_shared_with_person else "model"
    return "changed" if output.written else "new"


def _is_reworded(match: Match) -> bool:
    stamp = match.stamp
    return bool(stamp and stamp.source != digest(match.entry.text))


def _is_withdrawn(file: FilePass, match: Match) -> bool:
    """Tell whether we translated a string that the source now marks as not for translation."""
    # Under `--only`, a table's heading is marked so too, but keeps a translation that it has.
    return not (match.entry.translate or file.only) and match.is_ours() and not match.is_copy()


def _is_current(match: Match) -> bool:
    source, output = match.source, match.output
    assert source and output
    if _is_reworded(match) or (output.translation is not None and output.text != source.text):
        return False
    if output.is_final or not source.text:
        return True
    # A form that is blank in the source too is so by design, as the singular of an ending is.
    is_by_design = source.is_partial and source.translation is None
    if (output.is_partial and not is_by_design) or not output.written:
        return False
    if not source.translate:
        return True
    if match.stamp:
        # A string that an earlier run was told to skip is still in the source's language.
        return not (output.translation is None and match.is_copy())
    return not output.is_guess and _placeholders(source.text) == _placeholders(output.written)


def _is_chosen(file: FilePass, match: Match) -> bool:
    """A pattern may match a string's own key, its whole path, or the path of a group above it."""
    if not file.only and not file.skip:
        return True
    keys = match.keys
    paths = keys[-1:] + [".".join(keys[:end]) for end in range(1, len(keys) + 1)]
    # i18next's plural is `a` here, but its keys in the file are such as `a_one`.
    for form in match.entry.forms or ():
        paths += f"{match.entry.key}_{form}", f"{match.path}_{form}"
    matched = {
        pattern
        for pattern in file.only + file.skip
        if any(path == pattern or fnmatchcase(path, pattern) for path in paths)
    }
    file.matched_patterns |= matched
    return matched.isdisjoint(file.skip) and (not file.only or bool(matched))


def _placeholders(text: str) -> set[str]:
    """`%s of %d` gives the same as `%2$d: %1$s`. A plural's forms are lines, and count anew."""
    found = {
        f"{position or number}${conversion}"
        for line in text.splitlines()
        for number, (position, conversion) in enumerate(_DIRECTIVE.findall(line), 1)
    }
    has_branches = _BRANCHING.search(text)
    depth = counted = 0
    for named in _NAMED.finditer(text):
        depth += text.count("{", counted, named.start()) - text.count("}", counted, named.start())
        counted = named.start()
        # In ICU every second brace opens a branch, such as `{files}`, and not an argument.
        if not (has_branches and depth % 2):
            found.add("".join(named.groups("")))
    return found


def _move_translations(leaves: list[Match]) -> set[Match]:
    """Move translations to renamed keys, by their source text. Return the old keys' matches."""
    offers: dict[tuple[str, str, bool], list[Match]] = defaultdict(list)
    for match in reversed(leaves):
        if match.output and (match.source is None or match.copies) and (origin := _origin(match)):
            offers[origin, _syntax(match), not match.output.forms].append(match)
    for match in leaves if offers else ():
        if match.is_translated and (match.entry.value or match.entry.forms):
            candidates = offers[digest(match.entry.text), _syntax(match), not match.entry.forms]
            if candidates and candidates[-1] is not match:
                donor = match.moved_from = candidates.pop()
                match.is_translated, match.copies = False, "value"
                match.author = "model" if donor.is_ours() else "person"
    return {match.moved_from for match in leaves if match.moved_from}


def _origin(match: Match) -> str | None:
    """Return the hash of the source that an output's translation was made for, if it can move."""
    output, stamp = match.output, match.stamp
    if not (output and output.written and (output.value or output.forms)):
        return None
    if not output.is_movable or match.is_copy():
        return None
    if output.translation is None:
        return stamp.source if stamp else None
    return digest(output.text) if not stamp or stamp.source == digest(output.text) else None


def _syntax(match: Match) -> str:
    """A value moves only between groups of one syntax, since another may need other quotes."""
    return match.parent.entry.group if match.parent else ""


def _settle_groups(match: Match, changes: list[Change]) -> None:
    """A group that the source has lost goes with its last entry."""
    for inner in match.inner:
        if inner.entry.group:
            _settle_groups(inner, changes)
    source, output = match.source, match.output
    if source is None:
        is_persons = not match.inner and match.record is None and not match.is_displaced
        match.is_present = is_persons or bool(match.present())
    if not match.inner and match.entry.group and match.is_present != bool(output):
        changes.append(Change("copied" if source else "removed", match.path))
    if source and output:
        kept = [each.output for each in match.inner if each.output]
        if kept != output.entries:
            changes.append(Change("moved", match.path))
