"""Brings an existing XLIFF file up to date with its source, and removes nothing from it.

Units are matched by their file and their id. If a unit's source has changed, its old translation
moves into an `alt-trans`, or in XLIFF 2 into a note, and the unit is left to be filled.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from translator_server.files.merging import other_shape
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    COMMENT,
    Element,
    copy_declarations,
    escape,
    find,
    set_attributes,
    tag_name,
    tags,
)

PLURAL_GROUP = "x-gettext-plurals"
_UNITS = ("trans-unit", "unit")
_CONTAINERS = ("xliff", "file", "body", "group")
# These children of a unit hold its source and its translation.
_CONTENT = ("source", "seg-source", "target", "originalData", "segment", "ignorable")
# A translator's tool may add these to a source, without changing what it says.
_ANNOTATIONS = ("mrk", "sm", "em", COMMENT)
_UNFINISHED = ("new", "needs-", "mt:")


class _Outline:
    """A file's units and the elements around them."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.children: dict[Element | None, list[Element]] = defaultdict(list)
        for element in find(part, _UNITS, outline=_CONTAINERS):
            self.children[element.parent].append(element)
        self.root = next(iter(self.children[None]), None)

    def below(self, element: Element | None) -> list[Element]:
        return [each for child in self.children[element] for each in (child, *self.below(child))]

    def keys(self, names_files: bool) -> dict[Element, Hashable]:
        """Give each element a key by which its counterpart in another file is found."""
        keys: dict[Element, Hashable] = {}
        seen = Counter[Hashable]()
        file_name = None
        for element in self.below(None):
            name = element.get("id") or element.get("resname") or _wording(element, "source")
            if element.name == "file":
                name = file_name = (element.get("original") or name) if names_files else ""
            elif element.name == "group" and not name and self.children[element]:
                name = self.children[element][0].get("id") or ""
            key = file_name, element.name, name
            # Ids should be unique, but some tools number each group's units anew.
            seen[key] += 1
            keys[element] = key, seen[key]
        return keys


def merged(source: Part, into: Part) -> Part:
    """Return the existing file with every unit of the source. New ones are not filled yet."""
    _Merger(_Outline(source), _Outline(into)).run()
    if into.is_changed:
        copy_declarations(source, into)
    return into.reopened(source.file)


class _Merger:
    def __init__(self, source: _Outline, existing: _Outline) -> None:
        self._source, self._existing = source, existing
        self._into = existing.part
        # With one file on each side, it does not matter if that has been renamed.
        names_files = any(len(each.children[each.root]) > 1 for each in (source, existing))
        by_key = {key: element for element, key in existing.keys(names_files).items()}
        self._present = {
            element: by_key[key]
            for element, key in source.keys(names_files).items()
            if key in by_key
        }

    def run(self) -> None:
        original, present = self._source.root, self._existing.root
        if not original or not present or _is_version_2(original) != _is_version_2(present):
            raise other_shape(self._into)
        self._merge(original, present)

    def _merge(self, container: Element, into: Element) -> None:
        """Insert each missing child after the one that it follows in the source."""
        previous = None
        missing: dict[Element | None, list[Element]] = defaultdict(list)
        for original in self._source.children[container]:
            present = self._present.get(original)
            if present and present.parent is into:
                previous = present
            if present and original.name in _UNITS:
                self._update(original, present)
            elif present or any(each in self._present for each in self._source.below(original)):
                self._merge(original, present or into)
            else:
                missing[previous].append(original)
        for previous, originals in missing.items():
            self._insert(self._copies(originals), into, previous)
        forms = self._source.children[container]
        if forms and container.get("restype") == into.get("restype") == PLURAL_GROUP:
            # The target's further forms were made from the source's last one.
            for present in self._existing.children[into][len(forms) :]:
                if _has_changed(forms[-1], present):
                    self._renew(forms[-1], present)

    def _insert(self, text: str, container: Element, previous: Element | None) -> None:
        into, siblings = self._into, self._existing.children[container]
        if container.content_start == container.end:
            opening, closing = tags(into, container)
            into.replace(container.start, container.end, opening + text + closing)
            return
        following = siblings[0].start if siblings else container.content_end
        position = previous.end if previous else _before_space(into, following)
        into.replace(position, position, text)

    def _copies(self, originals: Iterable[Element]) -> str:
        """Return elements of the source, each with the line end and the indentation before it."""
        part = self._source.part
        copies = (part.space_before(e.start) + part.copy(e.start, e.end) for e in originals)
        return "".join(copies).replace(part.newline, self._into.newline)

    def _update(self, original: Element, present: Element) -> None:
        # A changed source had translations in another language, which must not be taken.
        is_better = not self._source.part.is_changed and _standing(original) > _standing(present)
        is_other = _wording(original, "target") != _wording(present, "target")
        if _has_changed(original, present) or (is_better and is_other):
            self._renew(original, present)

    def _renew(self, original: Element, present: Element) -> None:
        """Give a unit the source's content, and keep its old translation beside that."""
        into, old = self._into, present.elements(*_CONTENT)
        if not old:
            return
        text = self._copies(original.elements(*_CONTENT))
        start = _before_space(into, old[0].start)
        if _wording(present, "target") and present.name == "trans-unit":
            name = tag_name(into, present).removesuffix("trans-unit") + "alt-trans"
            kept = "".join(into.text[each.start : each.end] for each in old)
            text += f"{into.space_before(old[0].start)}<{name}>{kept}</{name}>"
        elif _wording(present, "target"):
            text = self._with_note(present, old, text)
        for each in old:
            into.replace(_before_space(into, each.start), each.end, "")
        into.replace(start, old[0].end, text)
        if present.get("approved") == "yes":
            set_attributes(into, present, {"approved": "no"})

    def _with_note(self, unit: Element, old: list[Element], content: str) -> str:
        """Add the old content to a unit's notes, which XLIFF 2 puts before the content."""
        into = self._into
        prefix = tag_name(into, unit).removesuffix("unit")
        kept = escape("".join(into.text[each.start : each.end] for each in old))
        note = f'<{prefix}note category="previous">{kept}</{prefix}note>'
        if notes := unit.child("notes"):
            self._insert(note, notes, previous=None)
            return content
        return f"{into.space_before(old[0].start)}<{prefix}notes>{note}</{prefix}notes>{content}"


def _is_version_2(root: Element) -> bool:
    return (root.get("version") or "").startswith("2")


def _before_space(part: Part, position: int) -> int:
    while position and part.text[position - 1] in " \t\r\n":
        position -= 1
    return position


def _sides(unit: Element, name: str) -> list[Element]:
    """Return a unit's sources or its targets. In XLIFF 2, each of its segments has its own."""
    holders = unit.elements("segment", "ignorable") or [unit]
    return [side for holder in holders for side in holder.elements(name)]


def _wording(unit: Element, name: str) -> str:
    """Return what a source or a target says, however it is laid out and cut into segments."""
    return "".join("".join(_flattened(side) for side in _sides(unit, name)).split())


def _flattened(node: Element | str) -> str:
    if isinstance(node, str):
        return node
    is_code = node.name not in ("source", "target", *_ANNOTATIONS)
    mark = f"<{node.get('equiv') or node.get('id')}>" if is_code else ""
    return mark + "".join(map(_flattened, node.children))


def _has_changed(original: Element, present: Element) -> bool:
    return _wording(original, "source") != _wording(present, "source")


def _standing(unit: Element) -> int:
    """A finished translation outranks one that awaits work, and that outranks none."""
    if not _wording(unit, "target"):
        return 0
    marked = unit.elements("target", "segment")
    states = (each.get("subState") or each.get("state") or "" for each in marked)
    return 1 if any(state.startswith(_UNFINISHED) for state in states) else 2
