"""Plurals whose forms are keys: Rails' `{one: …, other: …}`, or i18next's `a_one` and `a_other`.

Such forms are joined into one entry. In an output, that happens wherever the source has a plural,
whichever forms a person has written there. An entry is one range, so forms that other keys divide
are first moved together.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.ordinals import ordinal_forms
from translator_server.files.kinds.localisation.placeholders import shows_count
from translator_server.files.kinds.localisation.plurals import (
    CATEGORIES,
    Form,
    named_forms,
    warn_if_forms_are_lacking,
)
from translator_server.files.kinds.localisation.values import Value
from translator_server.files.passes import Part
from translator_server.languages.codes import base_language

# This returns the forms that the target needs, given the source's texts by their categories.
_ChooseForms = Callable[[Part, Mapping[str, str]], dict[str, Form]]
# A source's entries, by their keys and variants.
_Originals = Mapping[tuple[str, str], Entry]

# In these languages millions or fractions are `many`, and i18next does not fall back on `other`.
_WITH_RARE_MANY = ("ca", "cs", "es", "fr", "it", "lt", "pt", "sk")


def join_plurals(part: Part, group: Entry, source: Entry | None) -> None:
    """Join the plurals at any depth of a group. An output's comes with the source's."""
    sources = source.entries if source and not source.is_list else []
    originals = {(each.key, each.variant): each for each in sources}
    for index, inner in enumerate(group.entries):
        if not inner.entries:
            continue
        original = originals.get((inner.key, ""))
        forms = {each.key: each for each in inner.entries}
        is_plural = original and original.forms
        plural = plural_entry(forms, inner.separator, original if is_plural else None)
        if plural and len(forms) == len(inner.entries) and not (original and original.group):
            group.entries[index] = replace(
                plural, start=inner.start, end=inner.end, key=inner.key, comment=inner.comment
            )
        else:
            join_plurals(part, inner, original)
    _mark_old_plurals(group)
    _join_siblings(part, group, originals)


def plural_entry(
    forms: Mapping[str, Entry],
    separator: str,
    original: Entry | None = None,
    choose: _ChooseForms = named_forms,
) -> Entry | None:
    """Return one entry for neighbours that are a plural's forms, by their categories, or None."""
    if any(name not in CATEGORIES or entry.group for name, entry in forms.items()):
        return None
    values = {name: e.translate for name, e in forms.items() if isinstance(e.translate, Value)}
    is_whole = "other" in values and len(values) == len(forms)
    if not (original or (is_whole and (len(forms) > 1 or shows_count(forms["other"].text)))):
        return None
    entries = list(forms.values())
    texts = [entry.text for entry in entries]
    plural = Entry(entries[0].start, entries[-1].end, comment=entries[0].comment)
    plural.text = "\n".join(texts) if any(texts) else ""
    plural.forms = dict(zip(forms, texts, strict=True))
    plural.translate = partial(_translate_forms, forms, values, separator, choose)
    plural.take_forms = partial(_take_forms, forms, values, separator)
    # Russian and Polish need no `other` for whole numbers.
    plural.is_partial = not all(texts) or not {"other", "many"} & forms.keys()
    if is_whole and original and "one" in (original.forms or ()) and "one" not in forms:
        part = values["other"].strings.part
        plural.is_partial |= bool(part.file.target) and "one" in choose(part, {"other": ""})
    plural.is_movable = is_whole and not plural.is_partial
    return plural


def _translate_forms(
    entries: Mapping[str, Entry], values: Mapping[str, Value], separator: str, choose: _ChooseForms
) -> None:
    other = values["other"]
    forms = choose(other.strings.part, {name: value.text for name, value in values.items()})
    if not shows_count(other.text):
        # With no count to be seen, `step_one` and `step_other` may be no plural at all.
        forms |= {name: Form(name, 1) for name in values}
    written = {name: values[form.source].translated(form) for name, form in forms.items()}
    _write_forms(entries, values, separator, written)


def _take_forms(
    entries: Mapping[str, Entry],
    values: Mapping[str, Value],
    separator: str,
    texts: Mapping[str, str],
) -> None:
    written = {name: values.get(name, values["other"]).write(text) for name, text in texts.items()}
    _write_forms(entries, values, separator, written)


def _write_forms(
    entries: Mapping[str, Entry],
    values: Mapping[str, Value],
    separator: str,
    written: Mapping[str, str],
) -> None:
    """Replace the forms in place. Add those that are new, and drop those that `written` lacks."""
    other, other_value = entries["other"], values["other"]
    part = other_value.strings.part
    neighbours = list(entries.values())
    for index, (name, entry) in enumerate(entries.items()):
        if name in written:
            part.replace(values[name].start, values[name].end, written[name])
        elif entry.start < other.start:
            part.replace(entry.start, neighbours[index + 1].start, "")
        else:
            part.replace(neighbours[index - 1].end, entry.end, "")
    before, _, after = part.text[other.start : other_value.start].rpartition("other")
    ending = part.text[other_value.end : other.end] + separator
    for name in CATEGORIES:
        if name in written and name not in entries:
            part.replace(other.start, other.start, before + name + after + written[name] + ending)


def _join_siblings(part: Part, group: Entry, originals: _Originals) -> None:
    families: dict[str, list[Entry]] = defaultdict(list)
    for entry in group.entries:
        key, _, category = entry.key.rpartition("_")
        if category in CATEGORIES and (key or entry.key == category) and not entry.group:
            entry.family = key
            families[key].append(entry)
    plurals: dict[Entry, Entry] = {}
    for key, family in families.items():
        forms = {entry.key.rpartition("_")[2]: entry for entry in family}
        original = originals.get((key, "plural"))
        is_plain = any((entry.key, "") in originals for entry in family)
        if not original and (is_plain or not _may_be_plural(key, forms, group)):
            continue
        cardinal_forms = _suffixed_forms if key else named_forms
        choose = ordinal_forms if key.endswith("_ordinal") else cardinal_forms
        if plural := plural_entry(forms, group.separator, original, choose):
            plural.start, plural.end = family[0].start, family[-1].end
            plural.key, plural.variant, plural.family = key, "plural", key
            plurals |= dict.fromkeys(family, plural)
    if not plurals:
        return
    joined: dict[Entry, list[Entry]] = defaultdict(list)
    for entry in group.entries:
        joined[plurals.get(entry, entry)].append(entry)
    _reorder(part, group.entries, [entry for members in joined.values() for entry in members])
    group.entries = list(joined)


def _may_be_plural(key: str, forms: Mapping[str, Entry], group: Entry) -> bool:
    """Keys such as `one` and `two`, or `step_one` and `step_two`, may be a series of numbers."""
    is_counted = "other" in forms and shows_count(forms["other"].text)
    if key:
        # Ordinals have `few` beside `two`, and so do most languages that have `two`.
        return is_counted or "two" not in forms or "few" in forms
    return is_counted and len(forms) > 1 and all(entry.key != "three" for entry in group.entries)


def _reorder(part: Part, places: list[Entry], entries: list[Entry]) -> None:
    moves = [
        (place.start, place.end, part.copy(entry.start, entry.end))
        for place, entry in zip(places, entries, strict=True)
        if place is not entry
    ]
    for move in moves:
        part.replace(*move)


def _mark_old_plurals(group: Entry) -> None:
    keys = {entry.key for entry in group.entries}
    for entry in group.entries:
        is_old_plural = entry.key.endswith("_plural") and entry.key.removesuffix("_plural") in keys
        if is_old_plural and isinstance(entry.translate, Value):
            entry.translate = partial(_translate_old_plural, entry.translate)


def _translate_old_plural(value: Value) -> None:
    """Before version 21, i18next had `file_plural`, and numbered any further forms its own way."""
    value()
    warn_if_forms_are_lacking(value.strings.part, value.text, "Name its keys _one and _other.")


def _suffixed_forms(part: Part, sources: Mapping[str, str]) -> dict[str, Form]:
    forms = named_forms(part, sources)
    if base_language(part.file.target or "") in _WITH_RARE_MANY:
        forms.setdefault("many", forms["other"])
    return forms
