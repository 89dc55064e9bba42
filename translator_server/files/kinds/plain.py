"""Plain text, Markdown, HTML and XML. The pipeline reads these itself, so each file is one unit."""

from translator_server.files.encoding import declaring_utf8, decode
from translator_server.files.passes import FilePass, Part
from translator_server.messages import TextFormat


def translate(text_format: TextFormat, file: FilePass, data: bytes) -> bytes:
    part = Part(file, decode(file, data, file.name))
    translation = part.translate(part.text, text_format).encode()
    return declaring_utf8(translation) if text_format in ("html", "xml") else translation
