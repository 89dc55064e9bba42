"""Files of keyed strings, such as an app's."""

from collections.abc import Callable

from translator_server.files.keyed.entries import Entry
from translator_server.files.passes import Part


def translate_entries(source: Part, read: Callable[[Part], Entry], is_xml: bool = False) -> Part:
    """Translate a file of keyed strings. Return the part that is to be written."""
    _translate(source, read(source))
    return source


def _translate(part: Part, entry: Entry) -> None:
    for inner in entry.entries:
        _translate(part, inner)
    if entry.translate and not entry.translation and not entry.is_final:
        part.position = entry.start
        entry.translate()
