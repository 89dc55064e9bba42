"""The same codes and program code, in each kind of file that can have them."""

import re

import docx
import openpyxl
import pptx
import pytest

from tests.support.sample_files import android, members, open_document, saved, translated

ROWS = [
    ["land", "id", "name"],
    ["NO", "cap", "red-shirt"],
    ["Norw", "coat", "inStock"],
    ["se", "belt", "blue hat"],
    ["dk", "sock", "old boot"],
]


def in_markup(row, cell):
    return "".join(row.format("".join(map(cell.format, texts))) for texts in ROWS)


def filled(table):
    for row, texts in zip(table.rows, ROWS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text


def word():
    document = docx.Document()
    filled(document.add_table(len(ROWS), 3))
    return saved(document)


def slides():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    filled(shapes.add_table(len(ROWS), 3, 0, 0, 10**6, 10**6).table)
    return saved(deck)


def workbook():
    book = openpyxl.Workbook()
    for texts in ROWS:
        book.active.append(texts)
    return saved(book)


def writer():
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>"
    rows = in_markup("<table:table-row>{}</table:table-row>", cell)
    return open_document("text", f"<table:table>{rows}</table:table>")


TABLES = {
    "a.docx": word,
    "a.pptx": slides,
    "a.xlsx": workbook,
    "a.odt": writer,
    "a.html": lambda: "<table>" + in_markup("<tr>{}", "<td><b>{}</b>") + "</table>",
    "a.md": lambda: in_markup("|{}\n", " {} |").replace("\n", "\n|-|-|-|\n", 1),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_codes_and_no_words(name):
    data = translated(name, TABLES[name]()).data
    text = b"".join(members(data).values()) if data.startswith(b"PK") else data
    cells = set(re.findall(r"[>|] ?([\w -]+?) ?(?=[<|])", text.decode(errors="ignore")))
    assert {"NO", "se", "dk", "cap", "sock", "inStock"} <= cells
    assert {"lando", "Norwo", "redo-shirto", "blueo hato"} <= cells


@pytest.mark.parametrize(("name", "ending"), [("theme_values", ""), ("theme_entries", "o")])
def test_an_android_list_of_settings_keeps_its_values(name, ending):
    array = '<string-array name="{0}"><item>light{1}</item><item>dark{1}</item></string-array>'
    result = translated("strings.xml", android(array.format(name, ""))).data.decode()
    assert result == android(array.format(name, ending))


def word_with_fonts(lines):
    document = docx.Document()
    document.add_heading().add_run("Setup").font.name = "Courier New"
    for text, font in lines:
        document.add_paragraph().add_run(text).font.name = font
    return saved(document)


def slide_with_fonts(lines):
    deck = pptx.Presentation()
    title, body = deck.slides.add_slide(deck.slide_layouts[1]).shapes
    for shape, text, font in [(title, "Setup", "Courier New"), *((body, *each) for each in lines)]:
        run = shape.text_frame.add_paragraph().add_run()
        run.text, run.font.name = text, font
    return saved(deck)


def writer_with_fonts(lines):
    style = '<style:style style:name="{}"><style:text-properties style:font-name="Courier"/>'
    styles = "".join(f"{style.format(name)}</style:style>" for name in ("Heading", "P1"))
    lines = [("Setup", "Heading"), *((text, "P1" if font else "P2") for text, font in lines)]
    body = "".join(f'<text:p text:style-name="{name}">{text}</text:p>' for text, name in lines)
    return open_document("text", body, styles)


@pytest.mark.parametrize(
    ("name", "make"),
    [("a.docx", word_with_fonts), ("a.pptx", slide_with_fonts), ("a.odt", writer_with_fonts)],
)
def test_fixed_width_lines_amid_other_text_are_code(name, make):
    code = ["git commit all", "SELECT name FROM users", "End If"]
    lines = [("Now type this", None), *((text, "Courier New") for text in [*code, "It is done."])]
    result = translated(name, make(lines))
    texts = set(re.findall(">([^<]+)<", b"".join(members(result.data).values()).decode("latin-1")))
    assert {*code, "Setupo", "Nowo typeo thiso", "Ito iso doneo."} <= texts
    assert [warning.text for warning in result.warnings] == ["SELECT name FROM users"]
