"""Translates PDFs, and reads them back with PDFium, which the filter does not use."""

import textwrap
from contextlib import closing
from ctypes import create_string_buffer
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import pypdfium2
import pytest
from pypdfium2 import raw

from benchmarks.simple_pdf import document, saved, text_lines
from translator_server.files.kinds import pdf as pdf_filter
from translator_server.files.kinds.pdf.fonts import SYSTEM_FOLDERS
from translator_server.files.passes import FilePass, TranslatedUnit


class Letter(NamedTuple):
    text: str
    # Left, bottom, right and top of its ink.
    box: tuple[float, float, float, float]
    size: float
    font: str


def font_file(name):
    paths = (path for each in SYSTEM_FOLDERS for path in Path(each).rglob(name))
    return next(paths, None) or pytest.skip(f"needs the font {name}, which .ci/run installs")


def pdf_file(*pages):
    return saved(document(pages))


def units(data):
    file = FilePass("a.pdf", "de")
    pdf_filter.translate(file, data)
    return [unit.text for unit in file.units]


def written(data, translate=str.swapcase, target="de", **options):
    """Run both passes in this process, with a function of a unit's XML as the model."""
    reading = FilePass("a.pdf", target, **options)
    pdf_filter.translate(reading, data)
    results = {unit: TranslatedUnit(translate(unit.text), ()) for unit in reading.units}
    writing = FilePass("a.pdf", target, results=results, **options)
    return pdf_filter.translate(writing, data), writing.warnings


def sentence_as_pdf(sentence):
    return pdf_file(text_lines(50, 700, *textwrap.wrap(sentence, 20)))


def page_texts(data):
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        return [" ".join(page.get_textpage().get_text_range().split()) for page in pdf]


def letters(data, page=0):
    """Return all the characters but spaces."""
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        text = pdf[page].get_textpage()
        found = []
        for index in range(text.count_chars()):
            name = create_string_buffer(100)
            raw.FPDFText_GetFontInfo(text, index, name, len(name), None)
            character = chr(raw.FPDFText_GetUnicode(text, index))
            size = raw.FPDFText_GetFontSize(text, index)
            found.append(Letter(character, text.get_charbox(index), size, name.value.decode()))
    return [letter for letter in found if not letter.text.isspace()]


def word(data, text, page=0):
    """Return the first place of a word, as one `Letter`."""
    found = letters(data, page)
    start = "".join(letter.text for letter in found).index(text)
    left, bottom, right, top = zip(*(each.box for each in found[start:][: len(text)]), strict=True)
    return found[start]._replace(text=text, box=(min(left), min(bottom), max(right), max(top)))


def overlapping(data, page=0):
    """Return the pairs of letters of which one has the other's centre in it."""

    def covers(one, other):
        left, bottom, right, top = one.box
        x, y = (other.box[0] + other.box[2]) / 2, (other.box[1] + other.box[3]) / 2
        return left < x < right and bottom < y < top

    pairs = combinations((each for each in letters(data, page) if each.text.isalnum()), 2)
    return [(one, other) for one, other in pairs if covers(one, other) and covers(other, one)]


def picture(data, page=0):
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        return pdf[page].render().to_numpy().copy()
