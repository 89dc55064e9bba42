"""Opens a PDF, takes its pages through their steps, and saves it.

Only two pages are held at a time: a page is finished once the next has been read, as a sentence
may go on there.
"""

import io
import logging
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, pairwise
from typing import Any

from pypdf import PdfReader, PdfWriter
from pypdf.generic import TextStringObject

from translator_server.errors import ServerModelError, UnsupportedFileError
from translator_server.files.inline import Span, translate_spans, write_spans
from translator_server.files.kinds.pdf import spans
from translator_server.files.kinds.pdf.annotations import annotations_of, appearances, field_entry
from translator_server.files.kinds.pdf.content import Content
from translator_server.files.kinds.pdf.fonts import Fonts
from translator_server.files.kinds.pdf.objects import entry, to_pdf
from translator_server.files.kinds.pdf.page import DAMAGED, NO_WORDS, Obstacle, Page
from translator_server.files.kinds.pdf.shaping import Shaper
from translator_server.files.kinds.pdf.source_fonts import SourceFont
from translator_server.files.passes import OUT_OF_MEMORY, FilePass, Part

# These libraries log each oddity that they overcome, at times with the file's text.
for library in ("pypdf", "pdfminer"):
    logging.getLogger(library).setLevel(logging.CRITICAL)


def translate_document(file: FilePass, data: bytes) -> bytes:
    with _as_damage(file):
        pdf = _opened(file, data)
    fonts = Fonts(file.fonts_dir, file.target)
    shaper = Shaper(fonts)
    obstacles = Counter[Obstacle]()
    has_prose = False
    for page, following in pairwise(chain(_pages(file, pdf, obstacles), [None])):
        if page:
            # A scan is refused even if it has a stamp.
            counts = not (page.content.is_inset and obstacles)
            has_prose |= _translate_paragraphs(page, following) and counts
            if file.is_writing:
                page.write(shaper)
    if not has_prose:
        cause, remedy = max(obstacles, key=obstacles.__getitem__, default=NO_WORDS)
        raise UnsupportedFileError(f"{file.name} {cause}, so it cannot be translated. {remedy}")
    with _as_damage(file):
        _translate_strings(file, pdf)
        return _saved(file, pdf, fonts) if file.is_writing and file.changes_text else data


@contextmanager
def _as_damage(file: FilePass) -> Iterator[None]:
    """The libraries meet damage with errors of any class."""
    try:
        yield
    except (ServerModelError, *OUT_OF_MEMORY):
        raise
    except Exception as error:
        raise file.damaged(f"its structure cannot be read ({type(error).__name__})") from error


def _opened(file: FilePass, data: bytes) -> PdfWriter:
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnsupportedFileError(f"{file.name} needs a password. Save a copy without one.")
    if entry(reader.root_object, "/NeedsRendering") == True:  # noqa: E712
        raise UnsupportedFileError(f"{file.name} is an XFA form. Print it to a new PDF.")
    pdf = PdfWriter(clone_from=reader)
    pdf.pdf_header = "%PDF-1.7"
    if permissions := reader.user_access_permissions:
        # A file that opens without a password may still forbid printing or copying.
        pdf.encrypt("", secrets.token_hex(), permissions_flag=permissions, algorithm="AES-128")
    return pdf


def _pages(file: FilePass, pdf: PdfWriter, obstacles: Counter[Obstacle]) -> Iterator[Page | None]:
    """Yield the pages, and then their insets, each only once."""
    fonts: dict[int, SourceFont] = {}
    sources, seen = list(enumerate(pdf.pages, 1)), set[Any]()
    for number, source in sources:
        part, page = Part(file, "", f"page {number}"), None
        with suppress(UnsupportedFileError), _as_damage(file):
            page = Page(Content(pdf, source, fonts), part)
            insets = dict.fromkeys(page.content.insets + appearances(source))
            sources += ((number, each.get_object()) for each in insets if each not in seen)
            seen.update(insets)
        for obstacle in page.obstacles if page else [DAMAGED]:
            obstacles[obstacle] += 1
            part.warn("untranslated", f"Page {number} {obstacle.cause}. That was left as it is.")
        yield page


def _translate_paragraphs(page: Page, following: Page | None) -> bool:
    """Return whether the page has any to translate."""
    own = [each for each in page.paragraphs if each.spans or each.carried]
    overleaf = following.paragraphs if following and not following.content.is_inset else []
    for paragraph in own:
        sequel = spans.sequel_of(paragraph, page.paragraphs, overleaf)
        spans.translate(page.part, paragraph, sequel, page.words)
    return bool(own)


def _translate_strings(file: FilePass, pdf: PdfWriter) -> None:
    """Translate the bookmarks, the comments, and a form's hints and captions."""
    part = Part(file, "", "bookmarks")
    waiting, seen = [entry(pdf.root_object, "/Outlines", "/First")], {id(None)}
    while waiting:
        if id(bookmark := waiting.pop()) not in seen:
            seen.add(id(bookmark))
            _translate_string(part, bookmark, "/Title")
            waiting += entry(bookmark, "/Next"), entry(bookmark, "/First")
    for number, page in enumerate(pdf.pages, 1):
        part = Part(file, "", f"page {number}")
        for annotation in (annotations := annotations_of(page)):
            _translate_string(part, annotation, "/TU")
            if entry(annotation, "/Subtype") != "/Link":
                _translate_string(part, annotation, "/Contents")
            # A check box has the code of its symbol in place of a button's caption.
            if len(entry(annotation, "/MK", "/CA", default="")) > 1:
                _translate_string(part, annotation["/MK"], "/CA")
        fields = [each for each in annotations if field_entry(each, "/FT") in ("/Tx", "/Ch")]
        values = "".join(str(field_entry(each, key)) for each in fields for key in ("/V", "/Opt"))
        if any(map(str.isalpha, values)):
            part.warn("untranslated", f"Page {number} has form fields, whose values were kept.")


def _translate_string(part: Part, holder: Any, key: str) -> None:
    text = entry(holder, key)
    if isinstance(text, str) and (translated := translate_spans(part, [Span(str(text))])):
        holder[to_pdf(key)] = TextStringObject(write_spans(translated, str))
        # A comment may have its old text once more, with formatting.
        holder.pop("/RC", None)


def _saved(file: FilePass, pdf: PdfWriter, fonts: Fonts) -> bytes:
    for face in fonts.faces:
        face.embed(pdf)
    root = pdf.root_object
    if file.target:
        root[to_pdf("/Lang")] = TextStringObject(file.target)
    # The tags would lead a screen reader to the erased glyphs, and past the new ones.
    for key in ("/StructTreeRoot", "/MarkInfo", "/Perms"):
        root.pop(key, None)
    # With this second description of a form, Acrobat would show the old pages.
    entry(root, "/AcroForm", default={}).pop("/XFA", None)
    for number, page in enumerate(pdf.pages, 1):
        for field in annotations_of(page):
            if entry(field, "/FT") == "/Sig" and field.pop("/V", None):
                field.pop("/AP", None)
                message = f"The signature on page {number} was removed, as the file has changed."
                Part(file, "", f"page {number}").warn("signature_removed", message)
    pdf.compress_identical_objects(remove_duplicates=False)
    output = io.BytesIO()
    pdf.write(output)
    return output.getvalue()
