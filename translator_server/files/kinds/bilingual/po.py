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
    PluralRule,
    form_examples,
    indexed_forms,
    plural_rule,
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
# Matches an entry's first `msgstr`, if it is empty.
_EMPTY_TARGET = re.compile(r'\nmsgstr(?:\[0\])? ""(?!\s*")')


def translate(source: Part) -> Part:
    file = source.file
    # Reading 200,000 entries would take seconds.
    file.check_units(len(_EMPTY_TARGET.findall(source.text)))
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
        rule = _update_header(part, entries)
        for entry in unfilled:
            original = by_key[entry.key]
            part.source_line = source.line_at(original.values["msgid"].keyword_start)
            _fill(part, entry, entry.flags | original.flags, rule)
    return part


def _clear(part: Part, entry: PoEntry) -> None:
    empty = 'msgstr[0] ""' if "msgid_plural" in entry.values else 'msgstr ""'
    part.replace(entry.targets()[0].keyword_start, entry.end, empty)


def _update_header(part: Part, entries: list[PoEntry]) -> PluralRule | None:
    """Add what the header needs for the new translations. Return the rule, if there are plurals."""
    fields, language = header_fields(entries), declared_language(entries)
    changes = {"Content-Type": "text/plain; charset=UTF-8"}
    rule = None
    has_translations = any(entry.has_translation and not entry.is_header for entry in entries)
    if has_translations or part.file.is_for_target(language):
        rule = _declared_rule(fields.get("Plural-Forms", ""))
    elif part.file.target:
        changes["Language"] = _locale_name(part.file.target)
    has_plurals = "Plural-Forms" in fields or any("msgid_plural" in e.values for e in entries)
    if rule is None and has_plurals:
        rule = plural_rule(part)
        forms = len(rule.categories.split())
        changes["Plural-Forms"] = f"nplurals={forms}; plural=({rule.expression});"
    _write_header(part, find_header(entries), changes)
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


def _fill(part: Part, entry: PoEntry, flags: set[str], rule: PluralRule | None) -> None:
    formats = {flag.removesuffix("-format") for flag in flags}
    strings = StringTranslator(
        part,
        has_positions=bool(formats & _FORMATS_WITH_POSITIONS),
        is_printf=bool(formats & _PRINTF_FORMATS),
    )
    singular, targets = entry.values["msgid"].text, entry.targets()
    if rule is None or "msgid_plural" not in entry.values:
        translation = strings.translate(singular)
        part.replace(targets[0].start, targets[0].end, quoted(translation, part.newline))
    else:
        sources = {"one": singular, "other": entry.values["msgid_plural"].text}
        forms = indexed_forms(rule, sources)
        lines = []
        for index in range(max(len(forms), len(targets) if entry.has_translation else 0)):
            if index < len(targets) and targets[index].text:
                lines.append(part.text[targets[index].keyword_start : targets[index].end])
                continue
            form = forms[min(index, len(forms) - 1)]
            translation = strings.translate(sources[form.source], form)
            lines.append(f"msgstr[{index}] {quoted(translation, part.newline)}")
        part.replace(targets[0].keyword_start, targets[-1].end, part.newline.join(lines))
    mark_fuzzy(part, entry)
