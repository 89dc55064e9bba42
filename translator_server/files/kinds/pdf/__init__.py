"""PDF in, PDF out, with its layout. A page takes these steps, which `document` runs:

    content → lines → paragraphs → spans → (the model) → shaping → room, fitting → drawing

`erasing` takes the old glyphs out of the page, and the new text is added after all that stays.
"""

from importlib.util import find_spec

from translator_server.errors import UnsupportedFileError, missing_extra
from translator_server.files.passes import FilePass


def is_installed() -> bool:
    return all(map(find_spec, ("pdfminer", "pypdf", "uharfbuzz")))


def translate(file: FilePass, data: bytes) -> bytes:
    if not is_installed():
        raise UnsupportedFileError(str(missing_extra(f"{file.name}, a PDF,", "pdf")))
    from translator_server.files.kinds.pdf.document import translate_document

    return translate_document(file, data)
