"""Xcode's string catalogues. All languages share the file, so each key gains the target's."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.apple_strings import strings_like
from translator_server.files.kinds.localisation.json_strings import check_syntax, decode_at, written
from translator_server.files.kinds.localisation.plurals import Form, named_forms
from translator_server.files.passes import Part

# Matches what stands before a member of an object, and its key: `, "key" : `.
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_APPLE_LOCALES = {"zh": "zh-Hans", "zh-Hant-HK": "zh-HK", "no": "nb"}


class _Member(NamedTuple):
    key: str
    value: Any
    start: int
    value_start: int
    end: int


def read(part: Part, _: Entry | None) -> Entry:
    check_syntax(part, part.text)
    top = _members(part, 0)
    if "sourceLanguage" not in top or "strings" not in top:
        raise part.file.damaged("it has no sourceLanguage, or no strings")
    strings = top["strings"]
    root = Entry(strings.value_start, strings.end, group="xcstrings")
    root.content_start = strings.value_start + 1
    for string in _members(part, strings.value_start).values():
        root.separator = "," + part.space_before(string.start)
        try:
            root.entries.append(_entry(part, string, top["sourceLanguage"].value))
        except (AttributeError, KeyError, TypeError):
            line = part.line_at(string.start)
            raise part.file.damaged(
                f"the string on line {line} is not as Xcode writes it"
            ) from None
    return root


def _members(part: Part, position: int) -> dict[str, _Member]:
    """Return the members of the object that starts here."""
    members = {}
    while found := _KEY.match(part.text, position):
        key, _ = decode_at(found[1])
        value, position = decode_at(part.text, found.end())
        members[key] = _Member(key, value, found.start(1), found.end(), position)
    return members


def _localizations(part: Part, string: _Member) -> dict[str, _Member]:
    return _members(part, _members(part, string.value_start)["localizations"].value_start)


def _entry(part: Part, string: _Member, source_language: str) -> Entry:
    target = _APPLE_LOCALES.get(part.file.target or "", part.file.target or "")
    languages = string.value.get("localizations", {})
    # With no text of its own, a key is its text.
    source = languages.get(source_language, {"stringUnit": {"value": string.key}})
    units = list(_units(languages.get(target, {})))
    finished = [_text(unit) for unit in units if _is_filled(unit)]
    entry = Entry(
        string.start,
        string.end,
        string.key,
        text="\n".join(map(_text, _units(source))),
        comment=str(string.value.get("comment", "")),
        is_movable=False,
        translation="\n".join(finished),
        needs_review=any(unit.get("state") == "needs_review" for unit in units),
        is_partial=0 < len(finished) < len(units),
        clear=partial(_clear, part, string, target),
        is_shared=bool(languages.keys() - {source_language, target}),
    )
    if source_language in languages:
        original = _localizations(part, string)[source_language]
        entry.value = original.value_start, original.end
    is_unused = string.value.get("extractionState") == "stale"
    if entry.text and string.value.get("shouldTranslate", True) and not is_unused:
        kept = languages[target] if entry.is_partial else {}
        entry.translate = partial(_translate, part, string, target, source, kept)
    return entry


def _units(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the units of a localization, under all its variations and substitutions."""
    for key, inner in node.items():
        if key in ("stringUnit", "stringSet"):
            yield inner
        elif isinstance(inner, dict):
            yield from _units(inner)


def _text(unit: dict[str, Any]) -> str:
    return "\n".join(unit.get("values") or [unit.get("value", "")])


def _is_filled(unit: dict[str, Any]) -> bool:
    state = unit.get("state")
    return state == "needs_review" or (state != "new" and bool(_text(unit)))


def _translated(part: Part, source: Any, kept: Any, form: Form | None = None) -> Any:
    """Return a source's localization in the target language, with the filled units of `kept`."""
    if not isinstance(source, dict):
        return source
    result = {}
    for key, inner in source.items():
        old = kept.get(key) or {}
        if key in ("stringUnit", "stringSet"):
            result[key] = old if _is_filled(old) else _translated_unit(part, inner, form)
        elif key == "plural" and "other" in inner:
            texts = {name: "\n".join(map(_text, _units(each))) for name, each in inner.items()}
            result[key] = old | {
                name: _translated(part, inner[each.source], old.get(name, {}), each)
                for name, each in named_forms(part, texts).items()
            }
        else:
            result[key] = _translated(part, inner, old, form)
    return result


def _translated_unit(part: Part, unit: dict[str, Any], form: Form | None) -> dict[str, Any]:
    texts = unit.get("values") or [unit.get("value", "")]
    values = [strings_like(part, text).translate(text, form) for text in texts]
    content = {"values": values} if "values" in unit else {"value": values[0]}
    return {"state": "needs_review", **content}


def _translate(part: Part, string: _Member, target: str, source: Any, kept: Any) -> None:
    localization = _translated(part, source, kept)
    if localizations := _members(part, string.value_start).get("localizations"):
        _set(part, localizations, target, localization)
    else:
        _set(part, string, "localizations", {target: localization})


def _set(part: Part, owner: _Member, key: str, value: Any) -> None:
    """Give an object a member, in Xcode's order and layout."""
    members = _members(part, owner.value_start)
    outer = part.space_before(owner.start)
    space = part.space_before(next(iter(members.values())).start) if members else outer + "  "
    if part.newline in space:
        text = written({key: value}, indent=2, separators=(",", " : "), sort_keys=True)
        text = text[1:-1].strip().replace("\n  ", space)
    else:
        text = written({key: value}, sort_keys=True)[1:-1]
    following = next((each for each in members.values() if each.key >= key), None)
    if key in members:
        part.replace(members[key].start, members[key].end, text)
    elif following:
        part.replace(following.start, following.start, f"{text},{space}")
    elif members:
        end = max(each.end for each in members.values())
        part.replace(end, end, f",{space}{text}")
    else:
        part.replace(owner.value_start, owner.end, f"{{{space}{text}{outer}}}")


def _clear(part: Part, string: _Member, target: str) -> None:
    """Remove the target's localization from among others, with one of its commas."""
    members = list(_localizations(part, string).values())
    if members[0].key == target:
        part.replace(members[0].start, members[1].start, "")
    for before, member in pairwise(members):
        if member.key == target:
            part.replace(before.end, member.end, "")
