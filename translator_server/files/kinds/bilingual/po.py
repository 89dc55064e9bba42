"""gettext's PO and POT files. Each empty `msgstr` is filled, and its entry is marked as fuzzy."""

import re
from collections.abc import Iterable
from functools import cache, partial

from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.bilingual.po_entries import PoEntry, PoKey, quoted, read_entries
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import (
    PluralRule,
    form_examples,
    plural_rule,
)
from translator_server.files.passes import Part

# gettext names a script by a region or a modifier.
_LOCALES = {"zh": "zh_CN", "zh-Hant": "zh_TW", "sr-Latn": "sr@latin"}
# No language has more plural forms than this.
_MAX_FORMS = 10
# In these formats, `%` is syntax.
_PRINTF_FORMATS = {"c", "objc", "python", "php", "perl", "javascript", "java-printf", "ruby", "go"}
# These formats can number their arguments.
_FORMATS_WITH_POSITIONS = _PRINTF_FORMATS - {"python", "go"} | {"python-brace"}

# Matches a header's plural forms, such as `nplurals=2; plural=(n != 1);`.
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(?P<forms>\d{1,2})\s*;\s*plural\s*=(?P<rule>[^;]*)")
# Matches an entry's first `msgstr`, if it is empty.
_EMPTY_TARGET = re.compile(r'\nmsgstr(?:\[0\])? ""(?!\s*")')
# Matches the mark that starts each line of an obsolete entry, as in `#~ msgid` and `#~| msgid`.
_OBSOLETE = re.compile(r"(?<![^\r\n])[ \t]*#~(?P<previous>\|)? ?")
# Matches a developer's comment, such as `#. A button.`
_COMMENT = re.compile(r"^#\. *(.*?)\r?$", re.MULTILINE)
# Matches the lines that name the text for which a guess was made, such as `#| msgid "Opens"`.
_PREVIOUS = re.compile(r"(?:^#\|.*\n)+", re.MULTILINE)


def translate(source: Part) -> Part:
    # Reading 200,000 entries would take seconds.
    source.file.check_units(len(_EMPTY_TARGET.findall(source.text)))
    flags: dict[PoKey, set[str]] = {}
    return translate_entries(source, partial(_read, flags), prepare=partial(_with_revived, flags))


def _read(flags: dict[PoKey, set[str]], part: Part, source: Entry | None) -> Entry:
    """The source fills in `flags`, which say what syntax each entry has."""
    entries = list(read_entries(part))
    if source is None:
        flags.update((entry.key, entry.flags) for entry in entries)
    header = next((entry for entry in entries if entry.key == (None, "")), None)
    entries = [entry for entry in entries if entry.text("msgid")]
    # The header is updated once, when the first entry needs its plural rule.
    updated_rule = cache(partial(_update_header, part, header, entries))

    def fill(entry: PoEntry, keeps_forms: bool) -> None:
        _fill(part, entry, entry.flags | flags[entry.key], updated_rule(), keeps_forms)

    def finish() -> None:
        if part.is_changed:
            updated_rule()

    root = Entry(0, len(part.text), translate=finish, group="PO", separator=part.newline * 2)
    root.language, root.content_start = _language(header), len(part.text.rstrip())
    for entry in entries:
        string = _string(part, entry)
        string.translate = partial(fill, entry, string.is_partial)
        root.entries.append(string)
    return root


def _string(part: Part, entry: PoEntry) -> Entry:
    msgid, value_start, _, _ = entry.values["msgid"]
    comments, context = part.text[entry.start : value_start], entry.text("msgctxt")
    forms = [target.text for target in entry.targets]
    is_fuzzy = "fuzzy" in entry.flags
    # `msgmerge` names a guess's source only if asked to. But the lock knows every other entry.
    is_guess = is_fuzzy and bool(part.file.record or _PREVIOUS.search(comments))
    return Entry(
        entry.start,
        entry.end,
        key=msgid,
        variant=context or "",
        text="\n".join(filter(None, [msgid, entry.text("msgid_plural")])),
        comment=" ".join([context or "", *_COMMENT.findall(comments)]),
        value=(value_start, entry.end),
        is_movable=not is_fuzzy,
        translation="\n".join(forms) if any(forms) else "",
        needs_review=is_fuzzy,
        is_guess=is_guess,
        is_partial=any(forms) and not all(forms) and not is_guess,
        clear=partial(_clear, part, entry),
    )


def _with_revived(wanted: Iterable[PoKey], part: Part) -> Part:
    """Revive obsolete entries that the source has again, as gettext refuses duplicates."""
    if "#~" not in part.text:
        return part
    missing = set(wanted) - {entry.key for entry in read_entries(part)}
    # With its marks blanked out, an obsolete entry reads like a live one, at the same positions.
    blanked = _OBSOLETE.sub(lambda mark: _unmarked(mark).ljust(len(mark[0])), part.text)
    for entry in read_entries(Part(part.file, blanked)) if missing else ():
        if entry.key in missing:
            missing.remove(entry.key)
            start = part.text.rfind(part.newline[-1], 0, entry.start) + 1
            part.replace(start, entry.end, _OBSOLETE.sub(_unmarked, part.text[start : entry.end]))
    return part.reopened(part.file)


def _unmarked(mark: re.Match[str]) -> str:
    return "#| " if mark["previous"] else ""


def _clear(part: Part, entry: PoEntry) -> None:
    empty = 'msgstr[0] ""' if "msgid_plural" in entry.values else 'msgstr ""'
    part.replace(entry.targets[0].keyword_start, entry.end, empty)


def _header_lines(header: PoEntry | None) -> list[str]:
    return [line for line in header.targets[0].text.split("\n") if line] if header else []


def _field(header: PoEntry | None, name: str) -> str | None:
    fields = (line.partition(":") for line in _header_lines(header))
    return next((value.strip() for key, _, value in fields if key.strip() == name), None)


def _language(header: PoEntry | None) -> str | None:
    """Return the header's language as a code: `de_DE.UTF-8` gives `de_DE`."""
    locale = _field(header, "Language") or ""
    if locale.endswith("@latin"):
        return re.split("[_.@]", locale)[0] + "-Latn"
    return re.split("[.@]", locale)[0] or None


def _update_header(part: Part, header: PoEntry | None, entries: list[PoEntry]) -> PluralRule | None:
    """Add what the header needs for the new translations. Return the rule, if there are plurals."""
    target, plural_forms = part.file.target, _field(header, "Plural-Forms")
    changes = {"Content-Type": "text/plain; charset=UTF-8"}
    rule = None
    has_translations = any(each.text for entry in entries for each in entry.targets)
    if has_translations or part.file.is_for_target(_language(header)):
        rule = _declared_rule(plural_forms or "")
    elif target:
        changes["Language"] = _LOCALES.get(target, target.replace("-", "_"))
    has_plurals = plural_forms is not None or any("msgid_plural" in e.values for e in entries)
    if rule is None and has_plurals:
        rule = plural_rule(part)
        forms = len(rule.categories.split())
        changes["Plural-Forms"] = f"nplurals={forms}; plural=({rule.expression});"
    _write_header(part, header, changes)
    return rule


def _declared_rule(plural_forms: str) -> PluralRule | None:
    """Return the rule that a header declares, or None if it is not valid."""
    declared = _PLURAL_FORMS.search(plural_forms)
    if declared is None or not 0 < int(declared["forms"]) <= _MAX_FORMS:
        return None
    try:
        form_examples(declared["rule"], int(declared["forms"]))
    except (ValueError, ZeroDivisionError, SyntaxError):
        return None
    return PluralRule("unnamed " * int(declared["forms"]), declared["rule"])


def _write_header(part: Part, header: PoEntry | None, changes: dict[str, str]) -> None:
    lines = _header_lines(header)
    names = [line.partition(":")[0].strip() for line in lines]
    for name, value in changes.items():
        if name not in names:
            lines.append(f"{name}: {value}")
        elif lines[names.index(name)].lower() != f"{name}: {value}".lower():
            lines[names.index(name)] = f"{name}: {value}"
    strings = quoted("".join(f"{line}\n" for line in lines), part.newline)
    if header is None:
        part.replace(0, 0, part.newline.join(['msgid ""', f"msgstr {strings}", "", ""]))
    elif lines != _header_lines(header):
        part.replace(header.targets[0].start, header.targets[0].end, strings)


def _fill(
    part: Part, entry: PoEntry, flags: set[str], rule: PluralRule | None, keeps_forms: bool
) -> None:
    formats = {flag.removesuffix("-format") for flag in flags}
    strings = StringTranslator(
        part,
        has_positions=bool(formats & _FORMATS_WITH_POSITIONS),
        is_printf=bool(formats & _PRINTF_FORMATS),
    )
    singular, targets = entry.values["msgid"].text, entry.targets
    if rule is None or "msgid_plural" not in entry.values:
        translation = strings.translate(singular)
        part.replace(targets[0].start, targets[0].end, quoted(translation, part.newline))
    else:
        sources = {"one": singular, "other": entry.values["msgid_plural"].text}
        kept = [target.text for target in targets if keeps_forms]
        forms = enumerate(strings.translate_forms(rule, sources, kept))
        lines = (f"msgstr[{index}] {quoted(form, part.newline)}" for index, form in forms)
        part.replace(targets[0].keyword_start, targets[-1].end, part.newline.join(lines))
    if "fuzzy" not in entry.flags:
        mark = " fuzzy," if entry.flags else f"#, fuzzy{part.newline}"
        part.replace(entry.flags_start, entry.flags_start, mark)
    previous = _PREVIOUS.search(part.text, entry.start, targets[0].start)
    if previous and any(target.text for target in targets):
        part.replace(*previous.span(), "")
