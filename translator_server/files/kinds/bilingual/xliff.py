"""XLIFF 1.2 and 2. Each unit is a keyed string, whose target `xliff_targets` fills."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from translator_server.files.keyed.entries import Entry, xml_group
from translator_server.files.kinds.bilingual.xliff_targets import (
    APPLE_FORM,
    FORM_INDEX,
    fill_apple_plural,
    fill_each,
    fill_plural,
    has_translation,
    is_translatable,
    needs_target,
)
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    COMMENT,
    Element,
    read_root,
    set_attributes,
    tag_name,
)

_UNITS = ("trans-unit", "unit", "segment")
_SIDES = ("source", "target")
_GROUPS = ("file", "body", "group")
_PLURAL_GROUP = "x-gettext-plurals"
# These children of a unit hold its source and its translation.
_CONTENT = ("source", "seg-source", "target", "originalData", "segment", "ignorable")
# A translator's tool may add these to a source, without changing what it says.
_ANNOTATIONS = ("mrk", "sm", "em", COMMENT)
_UNFINISHED = ("new", "needs-", "mt:")


def read(part: Part, source: Entry | None) -> Entry:
    element = read_root(part, "xliff")
    is_version_2 = (element.get("version") or "").startswith("2")
    root = _group(part, element, "xliff" if is_version_2 else "file")
    root.group += "2" * is_version_2
    if len(root.entries) == 1:
        # It does not matter if the only file is renamed.
        root.entries[0].variant = ""
    files = [each for each in root.entries if each.language]
    languages = [root.language, *(each.language for each in files)]
    root.language = min(filter(None, languages), key=part.file.is_foreign, default=None)
    # If all of it is for another language, it is a template instead.
    for file in () if part.file.is_foreign(root.language) else files:
        if part.file.is_foreign(file.language):
            message = f"This part of the file is for '{file.language:.40}', so it is left as it is."
            file.warning = "mixed_languages", message
            if source is None:
                file.keep()
    return root


def _group(part: Part, element: Element, holder: str) -> Entry:
    """The elements named `holder` declare the target language."""
    group = xml_group(part, element, list(_entries(part, element, holder)))
    group.variant = element.get("original") or element.get("id") or element.get("resname") or ""
    group.language = element.get("trgLang") or element.get("target-language")
    if element.name == holder:
        group.translate = partial(_declare_target, part, element, group.language)
    return group


def _entries(part: Part, group: Element, holder: str) -> Iterator[Entry]:
    # Xcode exports each form of a plural as a unit of its own.
    apple_forms: dict[str, list[Element]] = defaultdict(list)
    for element in group.elements(*_GROUPS, *_UNITS):
        if element.get("restype") == _PLURAL_GROUP and (forms := element.elements("trans-unit")):
            yield _string(part, element, forms, partial(fill_plural, part, forms))
        elif element.name in _GROUPS:
            yield _group(part, element, holder)
        elif APPLE_FORM.search(unit_id := element.get("id") or ""):
            forms = apple_forms[APPLE_FORM.sub("", unit_id)]
            forms.append(element)
            yield _string(part, element, [element], partial(fill_apple_plural, part, forms))
        else:
            units = element.elements("segment") or [element]
            yield _string(part, element, units, partial(fill_each, part))


def _string(
    part: Part, element: Element, units: list[Element], fill: Callable[[list[Element]], None]
) -> Entry:
    """Describe a unit, or a group of plural forms. Each of `units` has a source and a target."""
    is_plural = element.name == "group"
    sides = units if is_plural else element.elements("segment", "ignorable") or units
    sources, targets = ([_wording(each.child(name)) for each in sides] for name in _SIDES)
    # The target's further forms repeat the source's last one.
    text = "\n".join(dict.fromkeys(sources)) if is_plural else " ".join("".join(sources).split())
    is_filled = any(map(has_translation, units))
    unfilled = [unit for unit in units if needs_target(unit)]
    notes = (element.child("notes") or element).elements("note")
    content = element.elements(*_CONTENT)
    name = units[0].get("id") if is_plural else element.get("id") or element.get("resname")
    entry = Entry(
        element.start,
        element.end,
        key=FORM_INDEX.sub("", name or text) if is_plural else name or text,
        text=text,
        comment=" ".join(note.text() for note in notes),
        value=(content[0].start, content[-1].end) if content else None,
        translation=("\n" if is_plural else "").join(targets) if is_filled else "",
        needs_review=any(_state(unit).startswith(_UNFINISHED) for unit in units),
        is_final=not is_filled and not unfilled,
        is_partial=is_filled and bool(unfilled),
        clear=partial(_clear, part, units),
    )
    if wanted := unfilled or [u for u in units if u.child("source") and is_translatable(u)]:
        entry.translate = partial(fill, wanted)
    return entry


def _wording(node: Element | str | None) -> str:
    """Return what a source or a target says. Of a code, only the name counts."""
    if node is None or isinstance(node, str):
        return re.sub(r"\s+", " ", node or "")
    is_code = node.name not in (*_SIDES, *_ANNOTATIONS)
    mark = f"{{{node.get('equiv') or node.get('id')}}}" if is_code else ""
    return mark + "".join(map(_wording, node.children))


def _state(unit: Element) -> str:
    marked = unit if unit.name == "segment" else unit.child("target") or unit
    return marked.get("subState") or marked.get("state") or ""


def _clear(part: Part, units: list[Element]) -> None:
    for unit in units:
        target = unit.child("target")
        if target and has_translation(unit) and is_translatable(unit):
            part.replace(target.start, target.end, f"<{tag_name(part, target)}/>")
            set_attributes(part, unit, {"state": None})


def _declare_target(part: Part, holder: Element, declared: str | None) -> None:
    target = part.file.target
    if target and part.is_changed and not part.file.is_for_target(declared):
        name = "trgLang" if holder.name == "xliff" else "target-language"
        set_attributes(part, holder, {name: target})
