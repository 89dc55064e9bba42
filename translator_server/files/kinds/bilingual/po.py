"""gettext's PO and POT files. Each empty `msgstr` is filled, and its entry is marked as fuzzy."""

import re

from translator_server.files.kinds.bilingual.po_entries import (
    PoEntry,
    declared_language,
    find_header,
    header_fields,
    mark_fuzzy,
    quoted,
    read_entries,
)
from translator_server.files.kinds.bilingual.po_merging import merged
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import (
    form_examples,
    plural_rule,
    rule_examples,
)
from translator_server.files.merging import read_existing
from translator_server.files.passes import Part

# No language has more plural forms than this.
_MAX_FORMS = 10
# In these formats, `%` is syntax.
_PRINTF_FORMATS = {"c", "objc", "python", "php", "perl", "javascript", "java-printf", "ruby", "go"}
# These formats can number their arguments.
_FORMATS_WITH_POSITIONS = _PRINTF_FORMATS - {"python", "go"} | {"python-brace"}

# Matches a header's plural forms, such as `nplurals=2; plural=(n != 1);`.
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(?P<forms>\d{1,2})\s*;\s*plural\s*=(?P<rule>[^;]*)")


def translate(source: Part) -> Part:
    file = source.file
    originals = entries = list(read_entries(source))
    file.declared_target = declared_language(originals)
    is_foreign = file.is_foreign(file.declared_target)
    translated = [entry for entry in originals if entry.has_translation and not entry.is_header]
    if is_foreign and translated:
        source.warn_of_mixed_languages(file.declared_target)
        for entry in translated:
            _clear(source, entry)

    part = source
    if existing := read_existing(file):
        part = merged(source, originals, existing, has_own_translations=not is_foreign)
    elif source.is_changed:
        part = source.reopened(file)
    if part is not source:
        entries = list(read_entries(part))
    by_key = {entry.key: entry for entry in originals if entry.text("msgid")}
    # An entry that the source no longer has is left as it is.
    unfilled = [
        entry
        for entry in entries
        if entry.key in by_key and not all(target.text for target in entry.targets())
    ]
    if unfilled or part.is_changed:
        examples = _update_header(part, entries)
        for entry in unfilled:
            original = by_key[entry.key]
            part.source_line = source.line_at(original.values["msgid"].keyword_start)
            _fill(part, entry, entry.flags | original.flags, examples)
    return part


def _clear(part: Part, entry: PoEntry) -> None:
    empty = 'msgstr[0] ""' if "msgid_plural" in entry.values else 'msgstr ""'
    part.replace(entry.targets()[0].keyword_start, entry.end, empty)


def _update_header(part: Part, entries: list[PoEntry]) -> tuple[int, ...]:
    """Add what the header needs for the new translations. Return a number for each plural form."""
    fields, language = header_fields(entries), declared_language(entries)
    changes = {"Content-Type": "text/plain; charset=UTF-8"}
    examples = None
    has_translations = any(entry.has_translation and not entry.is_header for entry in entries)
    if has_translations or part.file.is_for_target(language):
        examples = _declared_examples(fields.get("Plural-Forms", ""))
    elif part.file.target:
        changes["Language"] = _locale_name(part.file.target)
    has_plurals = "Plural-Forms" in fields or any("msgid_plural" in e.values for e in entries)
    if examples is None and has_plurals:
        rule = plural_rule(part)
        examples = rule_examples(rule)
        changes["Plural-Forms"] = f"nplurals={len(examples)}; plural=({rule.expression});"
    _write_header(part, find_header(entries), changes)
    return examples or ()


def _declared_examples(plural_forms: str) -> tuple[int, ...] | None:
    """Return a number for each form that a header declares, or None if they are not valid."""
    declared = _PLURAL_FORMS.search(plural_forms)
    if declared is None or not 0 < int(declared["forms"]) <= _MAX_FORMS:
        return None
    try:
        return form_examples(declared["rule"], int(declared["forms"]))
    except (ValueError, ZeroDivisionError, SyntaxError):
        return None


def _locale_name(tag: str) -> str:
    """gettext writes `pt_BR`, and names Chinese scripts by a region."""
    return {"zh": "zh_CN", "zh-Hant": "zh_TW", "sr-Latn": "sr@latin"}.get(
        tag, tag.replace("-", "_")
    )


def _write_header(part: Part, header: PoEntry | None, changes: dict[str, str]) -> None:
    old = header.targets()[0] if header else None
    lines = [line for line in old.text.split("\n") if line] if old else []
    names = [line.partition(":")[0].strip() for line in lines]
    unchanged = list(lines)
    for name, value in changes.items():
        if name not in names:
            lines.append(f"{name}: {value}")
        elif lines[names.index(name)].lower() != f"{name}: {value}".lower():
            lines[names.index(name)] = f"{name}: {value}"
    strings = quoted("".join(f"{line}\n" for line in lines), part.newline)
    if old is None:
        part.replace(0, 0, part.newline.join(['msgid ""', f"msgstr {strings}", "", ""]))
    elif lines != unchanged:
        part.replace(old.start, old.end, strings)


def _fill(part: Part, entry: PoEntry, flags: set[str], examples: tuple[int, ...]) -> None:
    formats = {flag.removesuffix("-format") for flag in flags}
    strings = StringTranslator(
        part,
        has_positions=bool(formats & _FORMATS_WITH_POSITIONS),
        is_printf=bool(formats & _PRINTF_FORMATS),
    )
    singular, targets = entry.values["msgid"].text, entry.targets()
    if "msgid_plural" not in entry.values:
        translation = strings.translate(singular)
        part.replace(targets[0].start, targets[0].end, quoted(translation, part.newline))
    else:
        forms = []
        for index in range(max(len(examples), len(targets) if entry.has_translation else 0)):
            if index < len(targets) and targets[index].text:
                forms.append(part.text[targets[index].keyword_start : targets[index].end])
                continue
            number = examples[min(index, len(examples) - 1)]
            source = singular if number == 1 else entry.values["msgid_plural"].text
            translation = strings.translate(source, number)
            forms.append(f"msgstr[{index}] {quoted(translation, part.newline)}")
        part.replace(targets[0].keyword_start, targets[-1].end, part.newline.join(forms))
    mark_fuzzy(part, entry)
