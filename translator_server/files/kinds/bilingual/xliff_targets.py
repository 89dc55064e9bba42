"""Fills the targets of XLIFF's units, and marks them as needing review."""

import re

from translator_server.files.kinds.bilingual.xliff_codes import translated_with_codes
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import (
    CATEGORIES,
    Form,
    indexed_forms,
    named_forms,
    plural_rule,
)
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    Element,
    escape,
    set_attributes,
    tag_name,
    tags,
    with_attributes,
)

_FOR_REVIEW_1 = {"state": "needs-review-translation"}
# XLIFF 2's states are initial, translated, reviewed and final. A tool may add one of its own.
_FOR_REVIEW_2 = {"state": "translated", "subState": "mt:needs-review"}
# With these states, someone has decided on the target, even if it is empty.
_FINAL = ("final", "signed-off")
# With these states, a target holds only a stand-in, such as a copy of its source.
_UNTRANSLATED = ("new", "needs-translation")
# Matches the category in the id of one of Xcode's plural forms, such as
# `/files:dict/n:dict/one:dict/:string` or `%lld files|==|plural.one`.
APPLE_FORM = re.compile(
    rf"(?:(?<=:dict/)|(?<=[|.]plural\.))({'|'.join(CATEGORIES)})(?=(?::dict/:string)?\Z)"
)
# Matches the index that ends the id of a plural form, as in `files[1]`.
FORM_INDEX = re.compile(r"\[\d+\]\Z")


def _is_empty(target: Element | None) -> bool:
    """A tool may have put empty segments into an empty target."""
    if target is None:
        return True
    return not target.text().strip() and all(each.name == "mrk" for each in target.descendants())


def needs_target(unit: Element) -> bool:
    target = unit.child("target")
    source = unit.child("source")
    state = target and (target.get("state") or unit.get("state"))
    if source is None or not source.children or state in _FINAL or not is_translatable(unit):
        return False
    if target is None or state in _UNTRANSLATED:
        return True
    # In XLIFF 2, a finished translation may still have the first state.
    return _is_empty(target) or (state == "initial" and target.text() == source.text())


def has_translation(unit: Element) -> bool:
    """A copy of the source that only stands in for a translation is none."""
    source, target = unit.child("source"), unit.child("target")
    if target is None or _is_empty(target):
        return False
    return not (source and needs_target(unit) and target.text().strip() == source.text().strip())


def is_translatable(unit: Element) -> bool:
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


def fill_each(part: Part, wanted: list[Element]) -> None:
    for unit in wanted:
        _fill(part, unit, _translated(part, unit, None))


def _fill(part: Part, unit: Element, content: str) -> None:
    target = unit.child("target")
    written = _target(part, unit, content)
    if target:
        if needs_target(unit) and has_translation(unit):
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


def fill_plural(part: Part, units: list[Element], wanted: list[Element]) -> None:
    """Fill a group with a unit for each of the target's forms, as gettext's tools expect it."""
    with_source = [unit for unit in units if unit.child("source")]
    sources = {"one": with_source[0], "other": with_source[-1]}
    forms = indexed_forms(plural_rule(part), _source_texts(part, sources))
    for index in range(max(len(forms), len(units))):
        if index < len(units) and units[index] not in wanted:
            continue
        form = forms[min(index, len(forms) - 1)]
        source = sources[form.source]
        content = _translated(part, source, form)
        if index < len(units):
            _fill(part, units[index], content)
            continue
        opening, closing = tags(part, source)
        unit_id = FORM_INDEX.sub("", source.get("id") or "") + f"[{index}]"
        original = source.elements("source")[0]
        added = (
            with_attributes(opening, {"id": unit_id, "approved": None})
            + part.text[original.start : original.end]
            + _target(part, source, content)
            + closing
        )
        part.replace(units[-1].end, units[-1].end, part.space_before(source.start) + added)


def fill_apple_plural(part: Part, units: list[Element], wanted: list[Element]) -> None:
    """Xcode has exported a unit for each of the target's categories."""
    units = [unit for unit in units if unit.child("source")]
    by_category = {APPLE_FORM.findall(unit.get("id") or "")[0]: unit for unit in units}
    sources = {"other": units[-1]} | by_category
    forms = named_forms(part, _source_texts(part, sources))
    for category, unit in by_category.items():
        if unit in wanted:
            form = forms.get(category)
            _fill(part, unit, _translated(part, sources[form.source] if form else unit, form))


def _source_texts(part: Part, units: dict[str, Element]) -> dict[str, str]:
    sources = {name: unit.elements("source")[0] for name, unit in units.items()}
    return {
        name: _content(part, source) if source.elements() else source.text()
        for name, source in sources.items()
    }
