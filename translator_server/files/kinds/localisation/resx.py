""".NET's resources. Pictures, sizes and the designer's own entries stay."""

import re

from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.values import Value
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, find

# Matches the name of an entry that only a form's designer or its controls read.
_DESIGNERS = re.compile(r">>|.+\.(?:Name|ImageKey|Mask|CustomFormat)\Z")


def translate(part: Part) -> Part:
    return translate_entries(part, _read, is_xml=True)


def _read(part: Part) -> Entry:
    root = Entry(0, len(part.text), group="resx")
    strings = StringTranslator(part, has_positions=True)
    for element in find(part, {"data", "metadata", "assembly"}, outline={"root"}):
        if element.name == "root" and element.parent is None:
            if element.content_end < element.end:
                root.content_start = len(part.text[: element.content_end].rstrip())
            return root
        if element.parent and element.parent.parent is None:
            root.separator = part.space_before(element.start)
            root.entries.append(_entry(strings, element))
    raise part.file.damaged("its root is not <root>")


def _entry(strings: StringTranslator, data: Element) -> Entry:
    name, value = data.get("name") or "", data.child("value")
    comment = "".join(each.text() for each in data.elements("comment"))
    is_string = (data.get("type") or "System.String").partition(",")[0] == "System.String"
    is_kept = data.get("mimetype") or _DESIGNERS.match(name) or "{Locked}" in comment
    if data.name != "data" or value is None or is_kept or not is_string:
        text = strings.part.text[data.start : data.end]
        return Entry(
            data.start, data.end, name, "" if data.name == "data" else data.name, text=text
        )
    string = Value(strings, value.content_start, value.content_end, value.text(), escape)
    entry = string.entry(data.start, data.end, name)
    entry.value, entry.comment = (value.start, value.end), comment
    return entry
