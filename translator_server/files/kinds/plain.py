"""Plain text, Markdown, HTML and XML. The pipeline reads these itself, so each file is one unit."""

from translator_server.files.encoding import decode, encode_markup
from translator_server.files.passes import FilePass, Part
from translator_server.messages import TextFormat


def translate(text_format: TextFormat, file: FilePass, data: bytes) -> bytes:
    part = Part(file, decode(file, data, file.name))
    translation = part.translate(part.text, text_format)
    return encode_markup(translation) if text_format in ("html", "xml") else translation.encode()
