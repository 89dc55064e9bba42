"""XLIFF 1.2 and 2. Each unit is a keyed string, whose target `xliff_targets` fills."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Entry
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
from translator_server.files.xml_elements import COMMENT, Element, find, set_attributes, tag_name

# These elements hold a source and its target.
_UNITS = {"trans-unit", "segment"}
_SIDES = ("source", "target")
_CONTAINERS = ("xliff", "file", "body", "group")
_PLURAL_GROUP = "x-gettext-plurals"
# These children of a unit hold its source and its translation.
_CONTENT = ("source", "seg-source", "target", "originalData", "segment", "ignorable")
# A translator's tool may add these to a source, without changing what it says.
_ANNOTATIONS = ("mrk", "sm", "em", COMMENT)
_UNFINISHED = ("new", "needs-", "mt:")


def translate(source: Part) -> Part:
    file = source.file
    languages = _declared_targets(source)
    file.declared_target = next(iter(languages), None)
    is_foreign = bool(languages) and all(map(file.is_foreign, languages))
    for unit in find(source, _UNITS) if is_foreign else ():
        _clear(source, unit)
    if source.is_changed:
        source.position = 0
        source.warn_of_mixed_languages(languages[0])
        source = source.reopened(file)
    return translate_entries(source, partial(_read, is_template=is_foreign), is_xml=True)


def _declared_targets(part: Part) -> list[str]:
    """The element that declares a target language is the root, or in XLIFF 1.2 each file."""
    holders = find(part, (), outline={"xliff", "file"})
    return [language for holder in holders if (language := _declared_target(holder))]


def _clear(part: Part, unit: Element) -> None:
    target = unit.child("target")
    if target and has_translation(unit) and is_translatable(unit):
        part.replace(target.start, target.end, f"<{tag_name(part, target)}/>")
        set_attributes(part, unit, {"state": None})


def _read(part: Part, is_template: bool) -> Entry:
    """A template is for another language. Else such a part of the file is left as it is."""
    entries: dict[Element | None, list[Entry]] = defaultdict(list)
    plural_forms: dict[Element, list[Element]] = defaultdict(list)
    # Xcode exports each form of a plural as a unit of its own.
    apple_forms: dict[tuple[Element | None, str], list[Element]] = defaultdict(list)
    languages = []
    for element in find(part, ("unit", *_UNITS), outline=_CONTAINERS):
        parent = element.parent
        if parent and parent.name == "unit":
            continue
        if element in plural_forms:
            forms = plural_forms.pop(element)
            entry = _string(part, element, forms, partial(fill_plural, part, forms))
        elif element.name in _CONTAINERS:
            entry = _group(part, element, entries.pop(element, []))
        elif parent and parent.get("restype") == _PLURAL_GROUP:
            plural_forms[parent].append(element)
            continue
        elif APPLE_FORM.search(unit_id := element.get("id") or ""):
            forms = apple_forms[parent, APPLE_FORM.sub("", unit_id)]
            forms.append(element)
            entry = _string(part, element, [element], partial(fill_apple_plural, part, forms))
        else:
            units = element.elements("segment") or [element]
            entry = _string(part, element, units, partial(fill_each, part))
        declared = _declared_target(element) if entry.group else None
        languages += [declared] if declared else []
        if not is_template and part.file.is_foreign(declared):
            entry.translate = partial(_warn_of_other_language, part, str(declared))
            for leaf in entry.leaves():
                leaf.translate = None
        entries[parent].append(entry)
    root = next(iter(entries[None]), Entry(0, len(part.text)))
    root.language = min(languages, key=part.file.is_foreign, default=None)
    if len(root.entries) == 1:
        # It does not matter if the only file is renamed.
        root.entries[0].variant = ""
    return root


def _group(part: Part, element: Element, entries: list[Entry]) -> Entry:
    *_, root = element, *element.ancestors()
    is_version_2 = (root.get("version") or "").startswith("2")
    group = Entry(element.start, element.end, group=element.name + "2" * is_version_2)
    group.variant = element.get("original") or element.get("id") or element.get("resname") or ""
    group.entries = entries
    group.separator = part.space_before(entries[-1].start) if entries else ""
    if element.content_start < element.end:
        group.content_start = element.content_end
    if element.name == ("xliff" if is_version_2 else "file"):
        group.translate = partial(_declare_target, part, element)
    return group


def _string(
    part: Part, element: Element, units: list[Element], fill: Callable[[list[Element]], None]
) -> Entry:
    """Describe a unit, or a group of plural forms. Each of `units` has a source and a target."""
    is_plural = element.name == "group"
    holder = "file" if units[0].name == "trans-unit" else "xliff"
    if all(ancestor.name != holder for ancestor in element.ancestors()):
        line = part.line_at(element.start)
        raise part.file.damaged(f"line {line} has a {element.name} outside any {holder}")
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


def _declare_target(part: Part, holder: Element) -> None:
    target = part.file.target
    if target and part.is_changed and not part.file.is_for_target(_declared_target(holder)):
        name = "trgLang" if holder.name == "xliff" else "target-language"
        set_attributes(part, holder, {name: target})


def _warn_of_other_language(part: Part, declared: str) -> None:
    message = f"This part of the file is for '{declared[:40]}', so it is left as it is."
    part.warn("mixed_languages", message)


def _declared_target(holder: Element) -> str | None:
    return holder.get("trgLang") or holder.get("target-language")
