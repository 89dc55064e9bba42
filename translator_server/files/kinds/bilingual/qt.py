"""Qt Linguist's `.ts`. Each empty translation is filled, and stays `unfinished` for review."""

import re
from functools import partial

from translator_server.files.keyed.entries import Entry, xml_group
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import PluralRule, plural_rule
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, read_root, set_attributes

# Qt's forms for these languages are not CLDR's.
_RULES = (
    PluralRule("other", "0", "fa hu om tr tt vi"),
    PluralRule("one other", "n != 1", "am bn gu he hi kn pa si tg zu"),
    PluralRule("one other", "n > 1", "br fil"),
    PluralRule("one two other", "n==1 ? 0 : n==2 ? 1 : 2", "dv ga mi"),
    PluralRule("one two other", "n%10==1 ? 0 : n%10==2 ? 1 : 2", "mk"),
    PluralRule("one other zero", "n%10==1 && n%100!=11 ? 0 : n!=0 ? 1 : 2", "lv"),
    PluralRule(
        "one few many other",
        "n==1 ? 0 : n==0 || (n%100>0 && n%100<11) ? 1 : n%100>10 && n%100<20 ? 2 : 3",
        "mt",
    ),
    PluralRule("zero one few many other", "n==0 ? 0 : n==1 ? 1 : n<6 ? 2 : n==6 ? 3 : 4", "cy"),
)
_QT_LOCALES = {"zh": "zh_CN", "zh-Hant": "zh_TW"}
# The program no longer has a message whose translation has one of these types.
_UNUSED = ("vanished", "obsolete")
_EMPTY = '<translation type="unfinished"/>'
# Matches the ending by which one source serves all counts, as in `%n file(s)`.
_PLURAL_ENDING = re.compile(r"(?<=\w)\((e?s)\)")
# Matches a character that XML cannot hold, and that Qt writes as a `<byte>`.
_CONTROL = re.compile("([\x00-\x08\x0b\x0c\x0e-\x1f])")
# This parts the variants of a text, from the longest to the shortest.
_VARIANTS = "\x9c"


def read(part: Part, source: Entry | None) -> Entry:
    element = read_root(part, "TS")
    root = _entry(part, element, is_source=source is None)
    root.language = element.get("language") or None
    root.translate = partial(_set_language, part, element)
    return root


def _entry(part: Part, element: Element, is_source: bool) -> Entry:
    if element.name == "message":
        return _message(part, element, is_source)
    entries = [_entry(part, each, is_source) for each in element.elements("context", "message")]
    group = xml_group(part, element, entries)
    group.key = _text(element.child("name"))
    return group


def _set_language(part: Part, root: Element) -> None:
    """lrelease takes the plural rule from this."""
    target = part.file.target
    if target and not part.file.is_for_target(root.get("language")):
        set_attributes(part, root, {"language": _QT_LOCALES.get(target, target.replace("-", "_"))})


def _message(part: Part, message: Element, is_source: bool) -> Entry:
    source, target = message.child("source"), message.child("translation")
    entry = Entry(message.start, message.end, translation="")
    entry.text = _text(source)
    entry.key = message.get("id") or entry.text
    entry.variant = _text(message.child("comment"))
    entry.comment = _text(message.child("extracomment")) or entry.variant
    state = target.get("type") if target else None
    if source is None or not entry.text or (is_source and state in _UNUSED):
        return entry
    forms = [_text(form) for form in target.elements("numerusform") or [target]] if target else []
    entry.translation = "\n".join(filter(None, forms))
    # If the source takes an unused message up again, filling it in revives its translation.
    entry.is_partial = any(forms) and (state in _UNUSED or not all(forms))
    entry.needs_review = state == "unfinished"
    entry.is_guess = entry.needs_review and message.child("oldsource") is not None
    entry.value = source.start, max(source.end, target.end if target else 0)
    entry.is_movable = False
    kept = forms if entry.is_partial else []
    entry.translate = partial(_translate, part, message, source, kept)
    if target:
        entry.clear = partial(part.replace, target.start, target.end, _EMPTY)
    return entry


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    if element.name == "byte":
        number = re.fullmatch(r"0?x([0-9a-fA-F]{1,4})|(\d{1,4})", element.get("value") or "")
        return "" if number is None else chr(int(number[1], 16) if number[1] else int(number[2]))
    if variants := element.elements("lengthvariant"):
        return _VARIANTS.join(map(_text, variants)).strip(_VARIANTS)
    return "".join(each if isinstance(each, str) else _text(each) for each in element.children)


def _translate(part: Part, message: Element, source: Element, kept: list[str]) -> None:
    text, space = _text(source), part.space_before(source.start)
    strings = StringTranslator(part)
    if message.get("numerus") == "yes":
        sources = {"one": _PLURAL_ENDING.sub("", text), "other": _PLURAL_ENDING.sub(r"\1", text)}
        forms = strings.translate_forms(plural_rule(part, _RULES), sources, kept)
        lines = (f"{space}    <numerusform{_content(form)}</numerusform>" for form in forms)
        content = ">" + "".join(lines) + space
    elif kept:
        content = _content(kept[0])
    else:
        content = _content(_VARIANTS.join(map(strings.translate, text.split(_VARIANTS))))
    written = f'<translation type="unfinished"{content}</translation>'
    if target := message.child("translation"):
        part.replace(target.start, target.end, written)
    else:
        end = message.elements()[-1].end
        part.replace(end, end, space + written)


def _content(text: str) -> str:
    """Return the end of an element's start tag, and its content."""
    if _VARIANTS in text:
        variants = (
            f"<lengthvariant{_content(each)}</lengthvariant>" for each in text.split(_VARIANTS)
        )
        return ' variants="yes">' + "".join(variants)
    return ">" + "".join(
        f'<byte value="x{ord(piece):x}"/>' if _CONTROL.match(piece) else escape(piece)
        for piece in _CONTROL.split(text)
    )
