""".NET's resources. Pictures, sizes and the designer's own entries stay."""

import re

from translator_server.files.keyed.entries import Entry, xml_group
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.values import Value
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, read_root

# Matches the name of an entry that only a form's designer or its controls read.
_DESIGNERS = re.compile(r">>|.+\.(?:Name|ImageKey|Mask|CustomFormat)\Z")


def read(part: Part, _: Entry | None) -> Entry:
    root = read_root(part, "root")
    resources = root.elements("data", "metadata", "assembly")
    return xml_group(part, root, [_entry(part, each) for each in resources])


def _entry(part: Part, data: Element) -> Entry:
    name, value = data.get("name") or "", data.child("value")
    comment = "".join(each.text() for each in data.elements("comment"))
    is_string = (data.get("type") or "System.String").partition(",")[0] == "System.String"
    is_kept = data.get("mimetype") or _DESIGNERS.match(name) or "{Locked}" in comment
    if data.name == "data" and value is None and data.text().strip() == comment.strip():
        return Entry(data.start, data.end, name)
    if data.name != "data" or value is None or is_kept or not is_string:
        variant = "" if data.name == "data" else data.name
        return Entry(data.start, data.end, name, variant, text=part.text[data.start : data.end])
    strings = StringTranslator(part, has_positions=True)
    string = Value(strings, value.content_start, value.content_end, value.text(), escape)
    entry = string.entry(data.start, data.end, name)
    entry.value, entry.comment = (value.start, value.end), comment
    return entry
