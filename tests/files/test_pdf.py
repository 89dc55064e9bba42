"""PDFs, on pages made here. They need the fonts that `.ci/run` installs."""

import io
import re
from pathlib import Path
from statistics import median

import pytest
from pypdf import PdfReader
from pypdf.annotations import Highlight, Link, Text
from pypdf.constants import UserAccessPermissions

from benchmarks.simple_pdf import document, saved, text_lines
from tests.support.pdf_files import (
    font_file,
    letters,
    overlapping,
    page_texts,
    pdf_file,
    picture,
    units,
    word,
    written,
)
from tests.support.sample_files import run_program, translated
from tests.support.word_model import Model, backwards
from translator_server.errors import UnsupportedFileError
from translator_server.files.kinds import pdf
from translator_server.files.kinds.pdf import fonts
from translator_server.files.kinds.pdf.geometry import Box
from translator_server.files.kinds.pdf.objects import add_object, to_pdf
from translator_server.files.passes import FilePass

PUBLIC_FOLDER = Path(__file__).parents[3] / "shared" / "data" / "new-kinds" / "pdf"
PROSE = (
    "The garden needs water every morning, and the",
    "young plants must be kept out of the wind until",
    "their roots have grown strong enough to hold.",
)
HELLO = text_lines(50, 700, "Good morning")
PICTURE = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n"


def longer(xml):
    return re.sub(r"<ph.*?/ph>|<.*?>|(\w+)", lambda m: m[0] + "xx" * bool(m[1]), xml)


def styled(x, y, *runs):
    shown = " ".join(f"{font} 10 Tf ({text}) Tj" for font, text in runs)
    return f"BT {x} {y} Td {shown} ET\n"


PAGES = {
    "lines join": (text_lines(50, 700, *PROSE), [" ".join(PROSE)]),
    "a hyphen goes, but not a compound's": (
        text_lines(
            50,
            700,
            "A well-known gardener gave us much infor-",
            "mation on this plant, which is now well-",
            "known.",
        ),
        ["A well-known gardener gave us much information on this plant, which is now well-known."],
    ),
    "columns drawn line by line": (
        "".join(
            text_lines(x, 700 - 12 * n, line.replace("roots", name))
            for n, line in enumerate(PROSE)
            for x, name in [(50, "roots"), (320, "stems")]
        ),
        [" ".join(PROSE), " ".join(PROSE).replace("roots", "stems")],
    ),
    "an address": (
        text_lines(450, 700, "Acme Trading", "Station Road", "New Town"),
        ["Acme Trading", "Station Road", "New Town"],
    ),
    "a heading": (
        text_lines(50, 712, "Water", font="/Bold") + text_lines(50, 700, *PROSE),
        ["Water", " ".join(PROSE)],
    ),
    "markers stay": (
        text_lines(50, 700, "• green apples", "• ripe pears", "1. Wash them", "(b) Dry them"),
        ["green apples", "ripe pears", "Wash them", "Dry them"],
    ),
    "a table without rules": (
        "".join(
            text_lines(x, y, text)
            for x, y, text in [
                (50, 700, "red apples"),
                (130, 700, "sold out"),
                (200, 700, "1.50"),
                (50, 688, "ripe pears"),
                (130, 688, "in stock"),
                (200, 688, "2.25"),
            ]
        ),
        ["red apples", "sold out", "ripe pears", "in stock"],
    ),
    "a table whose gaps are alike": (
        "BT /Sans 10 Tf 50 700 Td [(Name)-2400(Status)-2200(Due)] TJ "
        "0 -18 Td [(old fence)-1200(repaired)-1200(today)] TJ ET",
        ["Name", "Status", "Due", "old fence", "repaired", "today"],
    ),
    "a superscript moves its line down": (
        text_lines(50, 700, *PROSE[:2])
        + "BT /Sans 10 Tf 50 672 Td (their roots have grown.) Tj /Sans 7 Tf 4 Ts (1) Tj ET",
        [" ".join(PROSE[:2]) + ' their roots have grown.<sup id="0">1</sup>'],
    ),
    "a section's number starts a line": (
        text_lines(50, 700, *PROSE[:2], PROSE[0])
        + "BT /Sans 10 Tf 50 664 Td [(4.1.)-500(Then rest.)] TJ ET",
        [" ".join([*PROSE[:2], PROSE[0], "4.1. Then rest."])],
    ),
    "narrow spaces before a long leader": (
        "BT /Sans 10 Tf 50 700 Td [(First)-250(steps)" + "-300(.)" * 30 + "] TJ ET",
        ["First steps"],
    ),
    "rules divide cells": (
        "79 690 m 79 715 l S 50 696 m 120 696 l S "
        + text_lines(50, 700, "Name")
        + text_lines(82, 700, "Price of", "the fruit"),
        ["Name", "Price of", "the fruit"],
    ),
    "a bold term after a full, indented line": (
        styled(90, 700, ("/Bold", "Note "), ("/Sans", f"{PROSE[0]} {PROSE[2]}"))
        + text_lines(50, 688, "Watering", font="/Bold"),
        [f'<g id="0">Note</g> {PROSE[0]} {PROSE[2]}', "Watering"],
    ),
    "contents": (text_lines(50, 700, "First steps . . . . . . . . . 12"), ["First steps"]),
    "bold and code are codes": (
        styled(
            50,
            700,
            ("/Sans", "Run "),
            ("/Mono", "make all"),
            ("/Sans", " and then wait "),
            ("/Bold", "a while"),
            ("/Sans", "."),
        ),
        ['Run <ph id="0">x</ph> and then wait <g id="1">a while</g>.'],
    ),
    "code and variables stay": (
        HELLO
        + text_lines(50, 600, "for each in items:", font="/Mono")
        + text_lines(50, 500, "dx", font="/Italic"),
        ["Good morning"],
    ),
    "a variable keeps its index": (
        "BT /Serif 10 Tf 50 700 Td (Take ) Tj /Italic 10 Tf (x) Tj /Italic 7 Tf -2 Ts (max) Tj "
        "/Serif 10 Tf 0 Ts ( from the table.) Tj ET",
        ['Take <ph id="0">x</ph> from the table.'],
    ),
    "a typewritten page": (text_lines(50, 700, *PROSE, font="/Mono"), [" ".join(PROSE)]),
    "a typewritten sentence": (
        text_lines(50, 700, *PROSE) + text_lines(50, 600, f"{PROSE[0]} sun.", font="/Mono"),
        [" ".join(PROSE), f"{PROSE[0]} sun."],
    ),
    "a listing in an ordinary face": (
        text_lines(50, 700, "Then total = price;")
        + "1 Tc "
        + text_lines(50, 600, "total = price;"),
        ["Then total = price;"],
    ),
    "an address keeps its hyphen": (
        text_lines(
            50, 700, *PROSE[:2], "their roots have grown. Ask us at garden-", "help@example.org"
        ),
        [" ".join(PROSE[:2]) + " their roots have grown. Ask us at garden-help@example.org"],
    ),
    "a field beside its label": (
        "1 g 82 696 100 14 re f 0 g "
        + text_lines(50, 700, "Name:")
        + text_lines(84, 700, "your own"),
        ["Name:", "your own"],
    ),
    "a cell's frame": (
        "48 696 33 14 re S " + text_lines(50, 700, "Name:") + text_lines(84, 700, "your own"),
        ["Name:", "your own"],
    ),
    "icons do not make columns": (
        "270 700 8 8 re f 90 688 8 8 re f "
        + text_lines(50, 700, PROSE[0])
        + text_lines(282, 700, "key is for")
        + text_lines(50, 688, "light, or")
        + text_lines(102, 688, "for shade."),
        [PROSE[0], "key is for", "light, or", "for shade."],
    ),
    "a shadow": (HELLO + text_lines(50.4, 700.4, "Good morning"), ["Good morning"]),
    "a word that is drawn last": (
        text_lines(50, 700, "It is")
        + text_lines(90, 700, "warm")
        + text_lines(50, 600, "Yes")
        + text_lines(69, 700, "very"),
        ["It is very warm", "Yes"],
    ),
    "an accent by itself": (
        "BT /Sans 10 Tf 50 700 Td [(caf)-100(\\264)440(e noir)] TJ ET",
        ["café noir"],
    ),
    "a large initial": (
        text_lines(26, 676, "T", size=36) + text_lines(50, 700, PROSE[0][1:], *PROSE[1:]),
        [" ".join(PROSE)],
    ),
}


@pytest.mark.parametrize(("page", "expected"), PAGES.values(), ids=PAGES)
def test_paragraphs(page, expected):
    assert units(pdf_file(page)) == expected


def test_a_sentence_that_goes_on_overleaf_is_translated_whole_and_shared_out():
    data = pdf_file(text_lines(50, 90, *PROSE[:2]), text_lines(50, 700, PROSE[2] + " Then rest."))
    assert [unit.strip() for unit in units(data)] == [" ".join(PROSE), "Then rest."]
    first, second = page_texts(written(data, str.upper)[0])
    assert f"{first} {second}" == " ".join(PROSE).upper() + " THEN REST."
    assert "WIND" in first and "ROOTS" in second


@pytest.mark.parametrize("leader", ["", " . . . . . . . ."])
def test_an_entry_in_the_contents_does_not_go_on_overleaf(leader):
    entry = "How to keep young plants out of the wind"
    data = pdf_file(text_lines(50, 90, entry + leader), text_lines(50, 700, "water is needed."))
    assert units(data) == [entry, "water is needed."]


@pytest.mark.parametrize("mode", [1, 2])
def test_outlined_text_keeps_its_outline(mode):
    data = pdf_file(f"1 g 1 0 0 RG {mode} Tr " + text_lines(50, 700, "Paid in full", size=30))
    blue, _, red = picture(written(data)[0]).min(axis=(0, 1))
    assert blue < 100 and red == 255


def test_a_blurred_shadow_does_not_become_a_highlight():
    source = document(["q /Blur gs 1 0 0 rg 49 697 63 12 re f Q " + HELLO])
    group = {"/Subtype": "/Form", "/BBox": [0, 0, 600, 800], "/Group": {"/S": "/Transparency"}}
    mask = {"/S": "/Alpha", "/G": add_object(source, group, b"50 700 60 5 re f")}
    source.pages[0]["/Resources"].update(to_pdf({"/ExtGState": {"/Blur": {"/SMask": mask}}}))
    pixels = picture(written(saved(source))[0])
    assert (pixels[..., 0] == pixels[..., 2]).all()


def test_an_underline_below_the_descenders_follows_its_words():
    result, _ = written(pdf_file(HELLO + "50 696 62 .5 re f"), lambda xml: "Hi")
    below = picture(result)[102:106]
    assert below[:, 50:58].min() < 200 and below[:, 62:].min() == 255


def test_a_cell_stays_within_a_table_that_has_only_horizontal_rules():
    data = pdf_file("45 712 m 150 712 l S 45 680 m 150 680 l S " + HELLO)
    result, _ = written(data, lambda xml: f"{xml} and {xml}")
    assert max(letter.box[2] for letter in letters(result)) <= 150


@pytest.mark.parametrize(
    ("cells", "runs_on"),
    [
        ("45 696 30 14 re f 75 696 90 14 re f", True),
        ("45 696 30 14 re f .5 g 75 696 90 14 re f", False),
        ("45 696 30 14 re B 75 696 90 14 re B", False),
        ("45 696 30 14 re f 75 696 90 14 re f 75 690 m 75 720 l S", False),
    ],
)
def test_a_label_runs_on_into_an_empty_cell_unless_a_border_shows(cells, runs_on):
    data = pdf_file(f".9 g {cells} 0 g " + text_lines(50, 700, "True"))
    new = word(written(data, lambda xml: "Verdadeira")[0], "Verdadeira")
    assert (new.size == 10, new.box[2] > 75) == (runs_on, runs_on)


def test_a_label_stays_beside_its_small_bullet():
    data = pdf_file(text_lines(283, 702, "•", size=4) + text_lines(289.5, 700, "True"))
    result, _ = written(data, lambda xml: "Verdadeira")
    assert word(result, "Verdadeira").box[0] == pytest.approx(289.5, abs=1)


def test_only_the_words_change():
    shapes = "0 .5 1 rg 40 690 300 30 re f 1 0 0 RG 40 600 m 300 650 l S 1 1 0 rg\n"
    # The numbers share their operators with the words, so they would show any shift.
    row = "BT /Sans 10 Tf .5 Tc 2 Tw 90 Tz 50 700 Td [(Good morning)-15000(1,200)] TJ 40 TL "
    data = pdf_file(shapes + row + '3 1 (\\225 Good night) " [-9000(77)] TJ ET q 2 0 0 2 0 0 cm')
    result, _ = written(data)
    assert sorted(page_texts(result)[0].split()) == [
        "1,200",
        "77",
        "MORNING",
        "NIGHT",
        "gOOD",
        "gOOD",
        "•",
    ]
    for kept in ("1,200", "77", "•"):
        assert word(result, kept).box == pytest.approx(word(data, kept).box, abs=0.01)
    before, after = picture(data), picture(result)
    rows, columns = (before != after).any(axis=2).nonzero()
    assert rows.min() > 88 and rows.max() < 146 and columns.min() > 48 and columns.max() < 150
    # The new words are yellow on blue too. PDFium's order is blue, green, red.
    assert after[90:101, 50:130, 2].max() > 200


def test_a_spot_colour_is_not_taken_for_a_grey_of_the_same_number():
    white = "1 g " + text_lines(50, 600, "Good night")
    source = document([white + "/Spot cs 1 scn " + HELLO])
    to_red = {"/FunctionType": 2, "/Domain": [0, 1], "/N": 1, "/C0": [1, 1, 1], "/C1": [1, 0, 0]}
    spaces = {"/Spot": ["/Separation", "/Red", "/DeviceRGB", to_red]}
    source.pages[0]["/Resources"].update(to_pdf({"/ColorSpace": spaces}))
    blue, _, red = picture(written(saved(source))[0]).min(axis=(0, 1))
    assert blue < 100 and red == 255


def test_no_glyph_of_a_translated_text_is_left():
    result, _ = written(pdf_file(text_lines(50, 700, *PROSE)), lambda xml: "Done")
    assert PdfReader(io.BytesIO(result)).pages[0].extract_text().strip("\n") == "Done"


def test_free_space_is_used_before_the_text_shrinks():
    result, warnings = written(pdf_file(text_lines(50, 700, *PROSE)), lambda xml: xml * 3)
    assert {letter.size for letter in letters(result)} == {10}
    assert not warnings


def test_the_paragraphs_of_a_style_shrink_together_and_never_overlap():
    page = "".join(text_lines(50, 700 - 38 * n, *PROSE) for n in range(3))
    page = page.replace(PROSE[2].encode().hex(), b"they are strong.".hex(), 1)
    frame = "45 590 225 125 re S " + text_lines(50, 730, "Water", font="/Bold", size=14)
    data = pdf_file(frame + page)
    result, _ = written(data, longer)
    assert len(units(data)) == 3 and not overlapping(result)
    (size,) = {letter.size for letter in letters(result)} - {14}
    assert 8 <= size < 10
    assert all(each.box[2] < 270 and each.box[1] > 590 for each in letters(result))


def test_text_that_becomes_too_small_is_whole_and_names_its_page():
    cell = "48 696 40 14 re S " + text_lines(50, 700, "Name")
    text = "A very long translation of one short word"
    result, (warning,) = written(pdf_file(HELLO, cell), lambda xml: xml.replace("Name", text))
    assert page_texts(result)[1] == text
    assert all(each.box[2] < 88 and each.box[1] > 696 for each in letters(result, 1))
    assert (warning.code, warning.member) == ("small_text", "page 2")


def test_a_cell_does_not_grow_over_its_clipped_neighbour():
    clipped = "q 50 690 49 30 re W n " + text_lines(50, 700, "Freshwater") + "Q "
    data = pdf_file(clipped + text_lines(96, 700, "Salt") + text_lines(102, 688, "80", "95"))
    assert units(data) == ["Freshwater", "Salt"]
    result, _ = written(data, lambda xml: xml.replace("Salt", "Salty sea water"))
    assert word(result, "Salty").box[0] > 95


def test_text_flows_around_a_picture():
    wide = "and after that they can be left alone for the whole of the summer, even in the heat"
    page = "280 680 140 30 re f " + text_lines(
        50, 700, *PROSE[:2], PROSE[2][:-1], wide, "of August."
    )
    assert len(units(pdf_file(page))) == 1
    result, _ = written(pdf_file(page), longer)
    assert all(each.box[2] < 280 for each in letters(result) if each.box[3] > 680)


@pytest.mark.parametrize("turn", ["0 1 -1 0 600 0", "-1 0 0 -1 600 800", ".8 .6 -.6 .8 300 0"])
def test_turned_text_stays_in_its_place(turn):
    data = pdf_file(f"{turn} cm " + text_lines(100, 300, "Good morning"))
    result, _ = written(data, lambda xml: "Good evening")
    assert word(result, "Good").box == pytest.approx(word(data, "Good").box, abs=1.5)
    assert page_texts(result) == ["Good evening"]


def test_a_slanted_label_does_not_grow_into_its_chart():
    labels = text_lines(100, 300, "Onions") + text_lines(140, 270, "Pears")
    data = pdf_file(".8 .6 -.6 .8 300 0 cm " + labels)
    result, _ = written(data, lambda xml: xml.replace("Onions", "Red onions"))
    assert word(result, "onions").box[3] < word(data, "Onions").box[3] + 1


def test_a_form_that_pages_share_is_translated_on_each():
    source = document(["/Head Do", "1 0 0 1 0 -100 cm /Head Do"])
    form = add_object(source, {"/Subtype": "/Form", "/BBox": [0, 0, 600, 800]}, HELLO.encode())
    for page in source.pages:
        page["/Resources"].update(to_pdf({"/XObject": {"/Head": form}}))
    result, _ = written(saved(source))
    assert page_texts(result) == ["gOOD MORNING"] * 2
    assert word(result, "OOD", 0).box[1] - word(result, "OOD", 1).box[1] == pytest.approx(100)


def test_replacement_text_is_read_and_goes_with_its_glyphs():
    data = pdf_file(
        "BT /Sans 10 Tf 50 700 Td (A ) Tj /Span <</ActualText (fi)>> BDC (#) Tj EMC (ne day) Tj ET"
    )
    assert page_texts(written(data)[0]) == ["a FINE DAY"]


def test_what_a_box_hides_is_not_brought_to_light():
    secret = text_lines(50, 600, "The name of the secret buyer") + "45 595 200 16 re f"
    result, (warning,) = written(pdf_file(HELLO + secret))
    assert "hidden text" in warning.message
    assert units(pdf_file(HELLO + secret)) == ["Good morning"]
    assert picture(result)[191:203, 47:240].max() == 0


def test_links_highlights_underlines_and_styles_follow_their_words():
    font_file("LiberationSerif-Italic.ttf")
    line = styled(
        50, 700, ("/Serif", "Read "), ("/Italic", "this"), ("/Serif", " long guide today.")
    )
    left, _, right, _ = word(pdf_file(line), "guide").box
    source = document([line + f"{left} 698 {right - left} 1 re f"])
    source.add_annotation(0, Link(rect=(left, 697, right, 709), url="https://example.org/"))
    corners = to_pdf([50, 709, 71, 709, 50, 697, 71, 697])
    source.add_annotation(0, Highlight(rect=(50, 697, 71, 709), quad_points=corners))
    result = translated("a.pdf", saved(source), Model(backwards)).data
    assert page_texts(result) == ["Todayo guideo longo thiso Reado."]
    assert (
        "Serif-Italic" in word(result, "thiso").font and "Italic" not in word(result, "longo").font
    )
    highlight, link = (
        each.get_object() for each in PdfReader(io.BytesIO(result)).pages[0].annotations
    )
    assert link["/A"]["/URI"] == "https://example.org/"
    for annotation, text in [(link, "guideo"), (highlight, "Reado")]:
        assert annotation["/Rect"][::2] == pytest.approx(word(result, text).box[::2], abs=1)
    (underlined,) = (picture(result)[101].max(axis=1) < 30).nonzero()
    assert (underlined.min(), underlined.max()) == pytest.approx(
        word(result, "guideo").box[::2], abs=2
    )


def test_bookmarks_comments_the_language_fields_and_permissions():
    source = document([HELLO])
    seasons = source.add_outline_item(title="Seasons", page_number=0)
    source.add_outline_item(title="Late spring", page_number=0, parent=seasons)
    source.add_annotation(0, Text(rect=(0, 0, 9, 9), text="Check <this>"))
    widget = {"/Type": "/Annot", "/Subtype": "/Widget", "/Rect": [130, 695, 200, 712]}
    name = add_object(
        source, widget | {"/FT": "/Tx", "/T": "name", "/V": "Ann", "/TU": "Your name"}
    )
    signature = add_object(
        source, widget | {"/FT": "/Sig", "/T": "signed", "/V": {"/Type": "/Sig"}}
    )
    source.pages[0].annotations.extend([name, signature])
    source.root_object.update(to_pdf({"/AcroForm": {"/Fields": [name, signature]}}))
    source.encrypt("", "owner", permissions_flag=UserAccessPermissions.PRINT, algorithm="AES-128")
    result, (kept, warning) = written(saved(source), lambda xml: f"{xml} too", "pt-BR")
    assert kept.message == "Page 1 has form fields, whose values were kept."
    reader = PdfReader(io.BytesIO(result))
    assert [reader.outline[0].title, reader.outline[1][0].title] == [
        "Seasons too",
        "Late spring too",
    ]
    assert reader.pages[0].annotations[0]["/Contents"] == "Check <this> too"
    assert reader.root_object["/Lang"] == "pt-BR"
    assert reader.user_access_permissions == UserAccessPermissions.PRINT
    fields = reader.get_fields()
    assert (fields["name"]["/V"], fields["name"]["/TU"]) == ("Ann", "Your name too")
    assert "/V" not in fields["signed"] and warning.code == "signature_removed"
    assert max(letter.box[2] for letter in letters(result)) < 130


@pytest.mark.parametrize(
    ("target", "text", "font", "file"),
    [
        ("el", "Καλημέρα и доброе утро", "LiberationSans", "LiberationSans-Regular.ttf"),
        ("ja", "今日は、良い天気です。", "NotoSansCJKjp", "NotoSansCJK-Regular.ttc"),
        ("zh", "今天天气很好。", "NotoSansCJKsc", "NotoSansCJK-Regular.ttc"),
        ("he", "בוקר טוב", "LiberationSans", "LiberationSans-Regular.ttf"),
        ("ar", "صباح الخير", "NotoSansArabic", "NotoSansArabic-Regular.ttf"),
    ],
)
def test_a_script_is_embedded_and_reads_back(target, text, font, file, tmp_path):
    font_file(file)
    result, _ = written(pdf_file(HELLO), lambda xml: text, target)
    assert font in letters(result)[0].font and len(result) < 200_000
    assert picture(result).min() < 100
    (tmp_path / "a.pdf").write_bytes(result)
    run_program("qpdf", "--check", tmp_path / "a.pdf", package="qpdf")
    shown = run_program("pdftotext", tmp_path / "a.pdf", "-", package="poppler-utils")
    assert shown.strip("\n\f\u202b\u202c") == text


def test_right_to_left_text_keeps_its_numbers_and_names_forwards():
    result, _ = written(pdf_file(HELLO), lambda xml: "אב 1,200.50, גד Acme (UK) Ltd.", "he")
    from_the_left = sorted(letters(result), key=lambda letter: letter.box[0])
    assert "".join(letter.text for letter in from_the_left) == ".Acme(UK)Ltdדג,1,200.50בא"


def test_fonts_dir_goes_first_and_a_missing_script_names_its_package(tmp_path, monkeypatch):
    (tmp_path / "mine.ttf").symlink_to(font_file("NotoSerif-Regular.ttf"))
    result, _ = written(pdf_file(HELLO), fonts_dir=str(tmp_path))
    assert "NotoSerif" in letters(result)[0].font
    monkeypatch.setattr(fonts, "SYSTEM_FOLDERS", ())
    for target, folder, package in [
        ("ko", tmp_path, "noto-cjk"),
        ("ar", tmp_path, "noto-core"),
        ("de", None, "liberation2"),
    ]:
        with pytest.raises(UnsupportedFileError, match=f"Install the package fonts-{package}"):
            pdf.translate(FilePass("a.pdf", target, fonts_dir=folder), pdf_file(HELLO))


def with_font(entries, pages):
    source = document(pages)
    for page in source.pages:
        page["/Resources"]["/Font"].update(to_pdf({"/Odd": {"/Type": "/Font"} | entries}))
    return saved(source)


HEBREW = {
    "/Subtype": "/Type1",
    "/BaseFont": "/Helvetica",
    "/Encoding": {"/Differences": [97, "/alef", "/bet"]},
}
UNMAPPED = {
    "/Subtype": "/Type0",
    "/Encoding": "/Identity-H",
    "/DescendantFonts": [{"/Subtype": "/CIDFontType2", "/BaseFont": "/Odd"}],
}
ODD_TEXT = text_lines(50, 700, "abbaabbaabba", font="/Odd")
OBSTACLES = {
    "is a scan": (HEBREW, PICTURE),
    "is a scan or a picture": (HEBREW, PICTURE + "3 Tr " + text_lines(50, 700, *PROSE)),
    "has right-to-left text": (HEBREW, ODD_TEXT),
    "has fonts that do not say": (UNMAPPED, ODD_TEXT),
    "has fonts that": (HEBREW, text_lines(50, 700, "!\"#$%&'#()*$+,-#.$/&01")),
    "has no words": (HEBREW, "50 700 m 55 710 l 60 700 l f " * 300),
    "has vertical writing": (UNMAPPED | {"/Encoding": "/Identity-V"}, ODD_TEXT),
    "is damaged": (HEBREW, text_lines(50, 700, "Lost", font="/Missing")),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_an_obstacle_refuses_a_file_or_spares_its_page(cause):
    font, page = OBSTACLES[cause]
    with pytest.raises(UnsupportedFileError, match=f"a.pdf {cause}"):
        units(with_font(font, [page]))
    data = with_font(font, [HELLO, page])
    result, (warning,) = written(data)
    assert warning.message.startswith(f"Page 2 {cause}") and warning.code == "untranslated"
    assert page_texts(result) == ["gOOD MORNING", page_texts(data)[1]]


def test_minus_signs_in_an_option_are_hyphens():
    font = HEBREW | {"/Encoding": {"/Differences": [45, "/minus"]}}
    page = text_lines(50, 700, "Use --dry-run at -5 degrees", font="/Odd")
    assert units(with_font(font, [page])) == ["Use --dry-run at −5 degrees"]


def test_short_words_between_symbols_are_no_formula():
    boxes = styled(50, 700, ("/Sans", "Yes "), ("/Odd", "o"), ("/Sans", " No"))
    data = with_font({"/Subtype": "/Type1", "/BaseFont": "/ZapfDingbats"}, [boxes])
    assert units(data) == ['Yes <ph id="0">x</ph> No']


def test_a_formula_stays_in_its_sentence():
    def bracketed(y, before, after):
        hanging = "/Odd 10 Tf 8.1 Ts (\\1) Tj 0 Ts"
        formula = f"{hanging} /Odd 10 Tf (abcdefghijklmnopqrstuvwxyz) Tj {hanging}"
        return f"BT 50 {y} Td /Sans 10 Tf ({before}) Tj {formula} /Sans 10 Tf ({after}) Tj ET\n"

    font = {"/Subtype": "/Type1", "/BaseFont": "/CMEX10", "/FirstChar": 0, "/Widths": [400] * 128}
    page = bracketed(700, "The garden needs ", " of water, and")
    page += bracketed(688, "", " of good soil.") + bracketed(600, "Since ", ",")
    assert [re.sub("<ph.*?/ph>", "X", unit) for unit in units(with_font(font, [page]))] == [
        "The garden needs X of water, and X of good soil.",
        "Since X,",
    ]


def test_code_that_a_line_has_cut_gains_no_space():
    page = text_lines(50, 724, PROSE[0], PROSE[0])
    page += styled(50, 700, ("/Sans", PROSE[0][:-6]), ("/Mono", " MAX_"))
    page += styled(50, 688, ("/Mono", "SIZE"), ("/Sans", " is its limit."))
    assert "</ph><ph" in units(pdf_file(page))[0]


def test_a_rounded_frame_follows_its_words_as_a_tint():
    frame = "1 0 0 RG 77 697 m 95 697 l 98 697 98 697 98 700 c 98 709 l 74 709 74 709 74 700 c "
    data = pdf_file(frame + "77 697 l S " + text_lines(50, 700, "Press Stop now"))
    assert units(data) == ['Press <g id="0">Stop</g> now']
    result, _ = written(data, lambda xml: xml.replace("Press", "Carregue depressa em"))
    blue, _, red = picture(result)[95].T
    left = word(result, "Stop").box[0]
    assert (red > blue).nonzero()[0].min() == pytest.approx(left, abs=2)


def test_a_password_and_a_missing_extra_are_named(monkeypatch):
    source = document([HELLO])
    source.encrypt("secret", algorithm="AES-128")
    with pytest.raises(UnsupportedFileError, match="needs a password"):
        units(saved(source))
    monkeypatch.setattr(pdf, "find_spec", lambda name: None)
    with pytest.raises(UnsupportedFileError, match=r"pip install '\.\[pdf\]'"):
        units(pdf_file(HELLO))


def test_a_cell_is_not_compared_with_all_that_its_page_has(monkeypatch):
    def comparisons(side):
        corners = [(20 + 40 * x, 700 - 40 * y) for y in range(side) for x in range(side)]
        cells = (f"{x} {y} 40 40 re S " + text_lines(x + 3, y + 9, "Yes") for x, y in corners)
        source = document(["".join(cells)])
        for x, y in corners:
            source.add_annotation(0, Link(rect=(x, y + 6, x + 30, y + 18), url=f"urn:{x}:{y}"))
        calls.clear()
        written(saved(source))
        return len(calls)

    def counted(method):
        return lambda *arguments: calls.append(method) or method(*arguments)

    calls = []
    for name in ("holds", "shares_x", "shares_y"):
        monkeypatch.setattr(Box, name, counted(getattr(Box, name)))
    # Four times the cells are twice as many in each row and column.
    assert comparisons(12) < 9 * comparisons(6)


def test_pages_that_link_to_each_other_in_a_long_chain():
    source = document([HELLO] + [""] * 300)
    for page, following in zip(source.pages, source.pages[1:], strict=False):
        link = {
            "/Subtype": "/Link",
            "/Rect": [0, 0, 9, 9],
            "/Dest": [following.indirect_reference, "/Fit"],
        }
        page.update(to_pdf({"/Annots": [add_object(source, link)]}))
    assert page_texts(written(saved(source))[0]) == ["gOOD MORNING"] + [""] * 300


PUBLIC_REFUSALS = {
    "habibi-rotated": "right-to-left",
    "imagemagick-images": "scan",
    "libreoffice-writer-password": "password",
}


@pytest.mark.parametrize(
    "path",
    sorted(PUBLIC_FOLDER.glob("*.pdf"))
    or [pytest.param(None, marks=pytest.mark.skip(f"needs {PUBLIC_FOLDER}"))],
    ids=lambda path: path and path.name,
)
def test_a_public_file_is_translated_or_refused_for_its_cause(path, tmp_path):
    data = path.read_bytes()
    if cause := PUBLIC_REFUSALS.get(path.stem):
        with pytest.raises(UnsupportedFileError, match=cause):
            units(data)
        return
    result, _ = written(data, longer)
    text = " ".join(page_texts(result))
    assert len(page_texts(result)) == len(page_texts(data))
    assert not [each for each in re.findall(r"[a-z]{3,}\w*", text) if not each.endswith("xx")]
    assert median(letter.size for letter in letters(result)) > 7
    (tmp_path / "a.pdf").write_bytes(result)
    run_program("qpdf", "--check", tmp_path / "a.pdf", package="qpdf")
