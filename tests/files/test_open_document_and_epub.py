import re

import pytest

from tests.support.sample_files import book, members, open_document, translated, zipped
from tests.support.word_model import Model, backwards
from translator_server.errors import UnsupportedFileError

STYLES = "".join(
    f'<style:style style:name="{name}" style:family="text">'
    f'<style:text-properties xmlns:o="urn:o" {properties}/></style:style>'
    for name, properties in [
        ("edited", 'o:rsid="1" fo:language="en"'),
        ("bold", 'o:rsid="2" fo:font-weight="bold"'),
        ("bold2", 'o:rsid="3" fo:font-weight="bold"'),
    ]
)


def span(style, text):
    return f'<text:span text:style-name="{style}">{text}</text:span>'


def translate(body, model=None, kind="text"):
    data = translated("upload", open_document(kind, body, STYLES), model).data
    return re.search(f"<office:{kind}>(.*)</office:{kind}>", members(data)["content.xml"].decode())[
        1
    ]


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (
            f"on{span('edited', 'e')} {span('bold', 'te')}{span('bold2', 'n')}\n  six",
            f"sixo {span('bold', 'teno')} oneo",
        ),
        ("one <text:a>two</text:a> six", "sixo <text:a>twoo</text:a> oneo"),
        ("one <text:date>in May</text:date> six", "sixo <text:date>in May</text:date> oneo"),
        (
            "one two<text:note><text:p>a note</text:p></text:note> six",
            "sixo twoo<text:note><text:p>noteo ao</text:p></text:note> oneo",
        ),
        (
            '<text:s/>one<text:s/>two<text:s text:c="9"/>Six. <text:s/>Ten.',
            '<text:s/>twoo oneo<text:s text:c="9"/>Sixo. <text:s/>Teno.',
        ),
    ],
    ids=["spans", "link", "field", "note", "spaces"],
)
def test_codes_follow_their_words(paragraph, expected):
    result = translate(f"<text:p>{paragraph}</text:p>", Model(backwards))
    assert result == f"<text:p>{expected}</text:p>"


def test_deleted_text_stays():
    deleted = "<text:tracked-changes><text:p>old words</text:p></text:tracked-changes>"
    assert translate(f"{deleted}<text:h>new</text:h>") == f"{deleted}<text:h>newo</text:h>"


def test_only_cells_of_text_that_no_formula_names_are_translated():
    def cell(attributes, text):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    text = 'office:value-type="string"'
    kept = (
        cell(f'{text} table:formula="of:=IF([.A1]=&quot;open&quot;;[.A2])"', "result")
        + cell('office:value-type="date"', "first of May")
        + cell(text, "open")
    )
    result = translate(kept + cell(f'{text} office:string-value="red"', "red"), kind="spreadsheet")
    assert result == kept + cell(text, "redo")


def test_a_book_gets_its_title_contents_attributes_and_language():
    result = members(translated("a.epub", book('<p>Go <img alt="a tree"/></p>'), target="DE").data)
    package = result["book/package.opf"].decode()
    assert "<dc:title>Accountso</dc:title><dc:creator>Anna</dc:creator>" in package
    assert "<dc:language>de</dc:language>" in package and 'xml:lang="de"' in package
    assert b"<text>Firsto chaptero</text>" in result["book/toc.ncx"]
    chapter = result["book/text/chapter 1.xhtml"].decode()
    assert chapter == '<html lang="de"><body><p>Goo <img alt="ao treeo"/></p></body></html>'


def test_locked_fonts_are_no_drm_but_locked_chapters_are():
    def locked(member):
        encryption = f'<encryption><CipherReference URI="{member}"/></encryption>'
        return book("<p>Go</p>", **{"META-INF/encryption.xml": encryption})

    assert translated("a.epub", locked("book/font.otf")).data
    with pytest.raises(UnsupportedFileError, match="is encrypted"):
        translated("a.epub", locked("book/text/chapter%201.xhtml"))


def test_a_document_with_a_password_is_refused():
    manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    data = zipped({"content.xml": b"\x93\x00\xff", "META-INF/manifest.xml": manifest})
    with pytest.raises(UnsupportedFileError, match="is encrypted"):
        translated("a.odt", data)


@pytest.mark.parametrize(
    ("target", "expected"),
    [("de", "horizontal-tb; direction: ltr"), ("he", "horizontal-tb; direction: rtl"), ("ja", "")],
)
def test_a_books_style_sheet_gets_the_targets_direction(target, expected):
    sheet, old = "html { -epub-writing-mode: %s }", "vertical-rl; direction: ltr"
    contents = members(book("<p>Go</p>", **{"book/style.css": sheet % old}))
    item = b'<item href="style.css" media-type="text/css"/></manifest>'
    contents["book/package.opf"] = contents["book/package.opf"].replace(b"</manifest>", item)
    result = members(translated("a.epub", zipped(contents), target=target).data)
    assert result["book/style.css"].decode() == sheet % (expected or old)


def test_references_ranges_and_code():
    template = (
        '<text:p>{} <text:bookmark-start text:name="a"/>{}<text:bookmark-end text:name="a"/> {}'
        '</text:p><text:p text:style-name="Code_20_Block">Print it.</text:p>'
    )
    reference = "<text:sequence-ref>{}</text:sequence-ref>"
    code = span("Source_20_Text", "make all")
    source = template.format(f"{code} in", "two ten", reference.format("the table"))
    expected = template.format(reference.format("tableo theo"), "teno twoo", f"ino {code}")
    assert translate(source, Model(backwards)) == expected


def test_styles_get_the_targets_language_direction_and_words():
    template = (
        '<style:style><style:paragraph-properties fo:text-align="{}"{}/>'
        '<style:text-properties fo:language="{}" fo:country="{}"/></style:style>'
        '<text:outline-level-style style:num-prefix="{} "/>'
    )
    source = open_document("text", "", template.format("start", "", "en", "US", "Chapter"))
    content = members(translated("a.odt", source, target="he").data)["content.xml"].decode()
    assert (
        template.format("right", ' style:writing-mode="rl-tb"', "he", "IL", "Chaptero") in content
    )


def test_a_column_of_codes_and_a_text_that_a_formula_finds_stay():
    def sheet(*words):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        formula = '<table:table-cell table:formula="of:=SEARCH([.C3];[.C2])"><text:p>1</text:p>'
        rows = zip(words, ["-", "NO", "SE"], ["-", "Paid in full", "full"], strict=True)
        cells = [cell.format(a) + cell.format(b) + cell.format(c) for a, b, c in rows]
        cells.append(f"{formula}</table:table-cell>")
        body = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
        return f'<table:table table:name="a">{body}</table:table>'

    source = sheet("item", "red hat", "big cap")
    expected = sheet("itemo", "redo hato", "bigo capo")
    assert translate(source, kind="spreadsheet") == expected


def test_a_conditional_format_keeps_its_text_and_a_chart_its_addresses():
    svg = "urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0"
    address = f'<draw:g><desc xmlns="{svg}">Orders.A2:Orders.A5</desc></draw:g>'
    cells = "".join(
        f'<table:table-cell office:value-type="string"><text:p>{text}</text:p>{address}'
        "</table:table-cell>"
        for text in ("long overdue", "paid up")
    )
    condition = '<c:condition xmlns:c="calc" c:value="contains-text(&quot;overdue&quot;)"/>'
    table = f'<table:table table:name="a"><table:table-row>{cells}</table:table-row>{condition}'
    result = translated("a.ods", open_document("spreadsheet", table + "</table:table>"))
    content = members(result.data)["content.xml"].decode()
    assert "long overdue<" in content and "paido upo" in content and content.count(address) == 2
