"""XLIFF 1.2 and 2. Each target that is empty or new is filled, and marked as needing review."""

import re
from collections.abc import Hashable

from translator_server.files.kinds.bilingual.xliff_codes import translated_with_codes
from translator_server.files.kinds.bilingual.xliff_merging import PLURAL_GROUP, merged
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import (
    CATEGORIES,
    Form,
    indexed_forms,
    named_forms,
    plural_rule,
)
from translator_server.files.merging import check_language, read_existing
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    Element,
    escape,
    find,
    set_attributes,
    tag_name,
    tags,
    with_attributes,
)

_FOR_REVIEW_1 = {"state": "needs-review-translation"}
# XLIFF 2's states are initial, translated, reviewed and final. A tool may add one of its own.
_FOR_REVIEW_2 = {"state": "translated", "subState": "mt:needs-review"}
# These elements hold a source and its target.
_UNITS = {"trans-unit", "segment"}
# With these states, someone has decided on the target, even if it is empty.
_FINAL = ("final", "signed-off")
# With these states, a target holds only a stand-in, such as a copy of its source.
_UNTRANSLATED = ("new", "needs-translation")
# Matches the category in the id of one of Xcode's plural forms, such as
# `/files:dict/n:dict/one:dict/:string` or `%lld files|==|plural.one`.
_APPLE_FORM = re.compile(
    rf"(?:(?<=:dict/)|(?<=[|.]plural\.))({'|'.join(CATEGORIES)})(?=(?::dict/:string)?\Z)"
)
# Matches the index that ends the id of a plural form, as in `files[1]`.
_FORM_INDEX = re.compile(r"\[\d+\]\Z")


def translate(source: Part) -> Part:
    file = source.file
    languages = _declared_targets(source)
    file.declared_target = next(iter(languages), None)
    is_foreign = bool(languages) and all(map(file.is_foreign, languages))
    existing = read_existing(file)
    lines: dict[str, int] = {}
    if is_foreign or existing:
        for unit in find(source, _UNITS):
            lines[_id(unit)] = source.line_at(unit.start)
            if is_foreign:
                _clear(source, unit)
    if source.is_changed:
        source.position = 0
        source.warn_of_mixed_languages(languages[0])

    part = source
    if existing:
        present = _declared_targets(existing)
        translations = (target.text() for target in find(existing, {"target"}))
        check_language(file, min(present, key=file.is_foreign, default=None), translations)
        part = merged(source, existing)
    elif source.is_changed:
        part = source.reopened(file)
    _fill_all(part, lines, keeps_other_languages=not is_foreign)
    return part


def _declared_targets(part: Part) -> list[str]:
    """The element that declares a target language is the root, or in XLIFF 1.2 each file."""
    holders = find(part, (), outline={"xliff", "file"})
    return [language for holder in holders if (language := _declared_target(holder))]


def _id(unit: Element) -> str:
    """A segment has its unit's id. Plural forms share theirs, without the index."""
    named = unit.parent if unit.name == "segment" and unit.parent else unit
    return _FORM_INDEX.sub("", named.get("id") or "")


def _clear(part: Part, unit: Element) -> None:
    target = unit.child("target")
    if target and not _is_empty(target) and _is_translatable(unit):
        part.replace(target.start, target.end, f"<{tag_name(part, target)}/>")
        set_attributes(part, unit, {"state": None})


def _fill_all(part: Part, lines: dict[str, int], keeps_other_languages: bool) -> None:
    """If the part was made from the source, `lines` has the source's line for each unit's id."""
    holders: dict[Element, bool] = {}
    # This holds the units of each group of plural forms.
    groups: dict[Hashable, list[Element]] = {}
    for unit in find(part, _UNITS):
        holder = _language_holder(part, unit)
        part.source_line = lines.get(_id(unit))
        if lines and part.source_line is None:
            # The source no longer has this unit.
            continue
        if keeps_other_languages and part.file.is_foreign(_declared_target(holder)):
            holders[holder] = False
        elif unit.parent and unit.parent.get("restype") == PLURAL_GROUP:
            groups.setdefault(unit.parent, []).append(unit)
        elif _APPLE_FORM.search(_id(unit)):
            groups.setdefault((holder, _APPLE_FORM.sub("", _id(unit))), []).append(unit)
        elif _needs_target(unit):
            _fill(part, unit, _translated(part, unit, None))
            holders[holder] = True
    for units in groups.values():
        if any(map(_needs_target, units)):
            part.source_line = lines.get(_id(units[0]))
            fill = _fill_apple_plural if _APPLE_FORM.search(_id(units[0])) else _fill_plural
            fill(part, units)
            holders[_language_holder(part, units[0])] = True

    part.source_line = None
    for holder, is_filled in holders.items():
        part.position = holder.start
        declared = _declared_target(holder) or ""
        if not is_filled:
            message = f"This part of the file is for '{declared[:40]}', so it is left as it is."
            part.warn("mixed_languages", message)
        elif part.file.target and not part.file.is_for_target(declared):
            name = "trgLang" if holder.name == "xliff" else "target-language"
            set_attributes(part, holder, {name: part.file.target})


def _language_holder(part: Part, unit: Element) -> Element:
    name = "file" if unit.name == "trans-unit" else "xliff"
    for ancestor in unit.ancestors():
        if ancestor.name == name:
            return ancestor
    raise part.file.damaged(f"line {part.line_at(unit.start)} has a {unit.name} outside any {name}")


def _declared_target(holder: Element) -> str | None:
    return holder.get("trgLang") or holder.get("target-language")


def _is_empty(target: Element | None) -> bool:
    """A tool may have put empty segments into an empty target."""
    if target is None:
        return True
    return not target.text().strip() and all(each.name == "mrk" for each in target.descendants())


def _needs_target(unit: Element) -> bool:
    target = unit.child("target")
    source = unit.child("source")
    state = target and (target.get("state") or unit.get("state"))
    if source is None or not source.children or state in _FINAL or not _is_translatable(unit):
        return False
    if target is None or state in _UNTRANSLATED:
        return True
    # In XLIFF 2, a finished translation may still have the first state.
    return _is_empty(target) or (state == "initial" and target.text() == source.text())


def _is_translatable(unit: Element) -> bool:
    if unit.get("restype") == "x-gettext-domain-header":
        return False
    # The nearest element that says whether to translate decides.
    answers = (each.get("translate") for each in (unit, *unit.ancestors()))
    return next(filter(None, answers), "yes") != "no"


def _translated(part: Part, unit: Element, form: Form | None) -> str:
    """Return the content of a unit's target. It mirrors the segments, if the source has some."""
    part.position = unit.start
    source = unit.elements("source", "seg-source")[-1]
    if source.elements():
        return translated_with_codes(part, source, form) or _content(part, source)
    translation = StringTranslator(part).translate(source.text(), form)
    return _content(part, source) if translation == source.text() else escape(translation)


def _content(part: Part, element: Element) -> str:
    return part.text[element.content_start : element.content_end]


def _fill(part: Part, unit: Element, content: str) -> None:
    target = unit.child("target")
    written = _target(part, unit, content)
    if target:
        if target.text().strip() not in ("", unit.elements("source")[0].text().strip()):
            # Whatever its state says, this may be someone's work.
            name = tag_name(part, target).removesuffix("target") + "alt-trans"
            old = part.text[target.start : target.end]
            written += f"{part.space_before(target.start)}<{name}>{old}</{name}>"
        part.replace(target.start, target.end, written)
    else:
        source = unit.elements("source", "seg-source")[-1]
        part.replace(source.end, source.end, part.space_before(source.start) + written)
    if unit.name == "segment":
        set_attributes(part, unit, _FOR_REVIEW_2)
    elif unit.get("approved") == "yes":
        set_attributes(part, unit, {"approved": "no"})


def _target(part: Part, unit: Element, content: str) -> str:
    source = unit.elements("source")[0]
    if target := unit.child("target"):
        opening, closing = tags(part, target)
    else:
        name = tag_name(part, source).removesuffix("source") + "target"
        opening = with_attributes(f"<{name}>", {"xml:space": source.get("space")})
        closing = f"</{name}>"
    if target and target.get("lang") and not part.file.is_for_target(target.get("lang")):
        opening = with_attributes(opening, {"xml:lang": part.file.target})
    if unit.name == "trans-unit":
        opening = with_attributes(opening, _FOR_REVIEW_1)
    return opening + content + closing


def _fill_plural(part: Part, units: list[Element]) -> None:
    """Fill a group with a unit for each of the target's forms, as gettext's tools expect it."""
    with_source = [unit for unit in units if unit.child("source")]
    sources = {"one": with_source[0], "other": with_source[-1]}
    forms = indexed_forms(plural_rule(part), _source_texts(part, sources))
    for index in range(max(len(forms), len(units))):
        if index < len(units) and not _needs_target(units[index]):
            continue
        form = forms[min(index, len(forms) - 1)]
        source = sources[form.source]
        content = _translated(part, source, form)
        if index < len(units):
            _fill(part, units[index], content)
            continue
        opening, closing = tags(part, source)
        unit_id = _FORM_INDEX.sub("", source.get("id") or "") + f"[{index}]"
        original = source.elements("source")[0]
        added = (
            with_attributes(opening, {"id": unit_id, "approved": None})
            + part.text[original.start : original.end]
            + _target(part, source, content)
            + closing
        )
        part.replace(units[-1].end, units[-1].end, part.space_before(source.start) + added)


def _fill_apple_plural(part: Part, units: list[Element]) -> None:
    """Xcode has exported a unit for each of the target's categories."""
    units = [unit for unit in units if unit.child("source")]
    by_category = {_APPLE_FORM.findall(_id(unit))[0]: unit for unit in units}
    sources = {"other": units[-1]} | by_category
    forms = named_forms(plural_rule(part), _source_texts(part, sources))
    for category, unit in by_category.items():
        if _needs_target(unit):
            form = forms.get(category)
            _fill(part, unit, _translated(part, sources[form.source] if form else unit, form))


def _source_texts(part: Part, units: dict[str, Element]) -> dict[str, str]:
    sources = {name: unit.elements("source")[0] for name, unit in units.items()}
    return {
        name: _content(part, source) if source.elements() else source.text()
        for name, source in sources.items()
    }
