"""Plurals whose forms are keys: Rails' `{one: …, other: …}`, or i18next's `a_one` and `a_other`.

Such forms are joined into one entry. In an output, that happens wherever the source has a plural,
whichever forms a person has written there.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby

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


def join_plurals(group: Entry, source: Entry | None, has_suffixes: bool) -> None:
    """Join the plurals at any depth of a group. An output's comes with the source's."""
    sources = source.entries if source and not source.is_list else []
    originals = {(each.key, each.variant): each for each in sources}
    for index, inner in enumerate(group.entries):
        if not inner.entries:
            continue
        original = originals.get((inner.key, ""))
        join_plurals(inner, original, has_suffixes)
        # Only a plural is neither a group nor a single value.
        original = None if original is None or original.group or original.value else original
        forms = {each.key: each for each in inner.entries}
        plural = plural_entry(forms, inner.separator, original)
        if plural and len(forms) == len(inner.entries):
            group.entries[index] = replace(
                plural, start=inner.start, end=inner.end, key=inner.key, comment=inner.comment
            )
    if has_suffixes:
        group.entries = list(_with_suffixes_joined(group, originals))
        _link_forms_apart(group, originals)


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
    plural.translate = partial(_write_forms, forms, values, separator, choose)
    # Russian and Polish need no `other` for whole numbers.
    plural.is_partial = not all(texts) or not {"other", "many"} & forms.keys()
    return plural


def _write_forms(
    entries: Mapping[str, Entry], values: Mapping[str, Value], separator: str, choose: _ChooseForms
) -> None:
    """Translate the forms in place. Add those that the target needs, and drop those it lacks."""
    other, other_value = entries["other"], values["other"]
    part = other_value.strings.part
    forms = choose(part, {name: value.text for name, value in values.items()})
    if not shows_count(other_value.text):
        # With no count to be seen, `step_one` and `step_other` may be no plural at all.
        forms |= {name: Form(name, 1) for name in values}

    neighbours = list(entries.values())
    for index, (name, entry) in enumerate(entries.items()):
        if form := forms.get(name):
            part.replace(values[name].start, values[name].end, values[form.source].translated(form))
        elif entry.start < other.start:
            part.replace(entry.start, neighbours[index + 1].start, "")
        else:
            part.replace(neighbours[index - 1].end, entry.end, "")
    before, _, after = part.text[other.start : other_value.start].rpartition("other")
    ending = part.text[other_value.end : other.end] + separator
    for name in CATEGORIES:
        if name in forms and name not in entries:
            written = values[forms[name].source].translated(forms[name])
            part.replace(other.start, other.start, before + name + after + written + ending)


def _with_suffixes_joined(group: Entry, originals: _Originals) -> Iterator[Entry]:
    keys = {entry.key for entry in group.entries}
    for entry in group.entries:
        is_old_plural = entry.key.endswith("_plural") and entry.key.removesuffix("_plural") in keys
        if is_old_plural and isinstance(entry.translate, Value):
            entry.translate = partial(_translate_old_plural, entry.translate)
    for key, run in groupby(group.entries, partial(_plural_key, originals)):
        entries = list(run)
        plural = _suffixed_plural(key, entries, group.separator, keys, originals) if key else None
        yield from [plural] if plural else entries


def _link_forms_apart(group: Entry, originals: _Originals) -> None:
    """Other keys may stand between an output's forms, as `a_open` does once keys are sorted."""
    plurals = {e.key: e for e in group.entries if e.variant and (e.key, e.variant) in originals}
    for entry in group.entries if plurals else ():
        plural = plurals.get(_plural_key(originals, entry))
        if plural and not (entry.variant or entry.group):
            entry.part_of = plural
            plural.is_partial |= not entry.text


def _suffixed_plural(
    key: str, run: list[Entry], separator: str, keys: Container[str], originals: _Originals
) -> Entry | None:
    forms = {entry.key.rpartition("_")[2]: entry for entry in run}
    present = [name for name in CATEGORIES if f"{key}_{name}" in keys]
    apart = [name for name in present if name not in forms]
    # The run with the last category, usually `other`, stands for the plural.
    if present[-1] in apart:
        return None
    original = originals.get((key, "plural"))
    plural = plural_entry(forms, separator, original, partial(_suffixed_forms, key, apart))
    return plural and replace(plural, key=key, variant="plural")


def _translate_old_plural(value: Value) -> None:
    """Before version 21, i18next had `file_plural`, and numbered any further forms its own way."""
    value()
    warn_if_forms_are_lacking(value.strings.part, value.text, "Name its keys _one and _other.")


def _plural_key(originals: _Originals, entry: Entry) -> str:
    key, _, category = entry.key.rpartition("_")
    return key if category in CATEGORIES and (entry.key, "") not in originals else ""


def _suffixed_forms(
    key: str, apart: Container[str], part: Part, sources: Mapping[str, str]
) -> dict[str, Form]:
    """The forms in `apart` stand elsewhere in the group, and must not be written twice."""
    if key.endswith("_ordinal"):
        forms = ordinal_forms(part, sources)
    else:
        forms = named_forms(part, sources)
        if base_language(part.file.target or "") in _WITH_RARE_MANY:
            forms.setdefault("many", forms["other"])
    return {name: form for name, form in forms.items() if name not in apart}
