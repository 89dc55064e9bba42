"""i18next's plurals, whose forms are keys side by side, such as `file_one` and `file_other`."""

from collections.abc import Container, Iterator, Mapping
from functools import partial
from itertools import groupby

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.ordinals import ordinal_forms
from translator_server.files.kinds.localisation.plurals import (
    CATEGORIES,
    Form,
    named_forms,
    warn_if_forms_are_lacking,
)
from translator_server.files.kinds.localisation.values import Value, plural_entry
from translator_server.files.passes import Part
from translator_server.languages.codes import base_language

# In these languages millions or fractions are `many`, and i18next does not fall back on `other`.
_WITH_RARE_MANY = ("ca", "cs", "es", "fr", "it", "lt", "pt", "sk")


def with_plurals(group: Entry) -> Iterator[Entry]:
    """Yield a group's entries, with one in the place of each run of forms."""
    keys = {entry.key for entry in group.entries}
    for entry in group.entries:
        is_old_plural = entry.key.endswith("_plural") and entry.key.removesuffix("_plural") in keys
        if is_old_plural and isinstance(entry.translate, Value):
            entry.translate = partial(_translate_old_plural, entry.translate)
    for key, run in groupby(group.entries, _plural_key):
        entries = list(run)
        forms = {entry.key.rpartition("_")[2]: entry for entry in entries}
        apart = [name for name in CATEGORIES if f"{key}_{name}" in keys and name not in forms]
        if key and (plural := plural_entry(forms, group.separator, partial(_forms, key, apart))):
            plural.key, plural.variant = key, "plural"
            yield plural
        else:
            yield from entries


def _translate_old_plural(value: Value) -> None:
    """Before version 21, i18next had `file_plural`, and numbered any further forms its own way."""
    value()
    warn_if_forms_are_lacking(value.strings.part, value.text, "Name its keys _one and _other.")


def _plural_key(entry: Entry) -> str:
    key, _, category = entry.key.rpartition("_")
    return key if category in CATEGORIES else ""


def _forms(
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
