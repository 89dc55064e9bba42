"""Words that a PDF shows by other means than plain text on its page."""

import io

import numpy as np
import pytest
from pypdf import PdfReader

from benchmarks.simple_pdf import document, saved, text_lines
from tests.support.pdf_files import page_texts, picture, units, word, written
from tests.support.sample_files import run_program
from translator_server.errors import UnsupportedFileError
from translator_server.files.kinds.pdf.objects import add_object, to_pdf

TITLE = text_lines(50, 700, "Big sale", font="/Bold", size=40)
BOX = "48 688 156 48 re f "
# From red to blue across `TITLE`, and nothing beyond it.
SHADING = {
    "/ShadingType": 2,
    "/ColorSpace": "/DeviceRGB",
    "/Coords": [48, 0, 204, 0],
    "/Function": {
        "/FunctionType": 2,
        "/Domain": [0, 1],
        "/N": 1,
        "/C0": [1, 0, 0],
        "/C1": [0, 0, 1],
    },
}
GRADIENT = "/Pattern cs /Gradient scn "
FORM = {"/Subtype": "/Form", "/BBox": [0, 0, 600, 800]}


def drawn(page, *, inner="", mask=None, annotation=None):
    """`inner` is the stream of the form `/Inner`, the mask `/Mask` and the pattern `/Tile`."""
    source = document([page])
    resources = source.pages[0]["/Resources"]
    gradient = {"/PatternType": 2, "/Shading": SHADING}
    own = {"/Resources": {"/Font": resources["/Font"], "/Pattern": {"/Gradient": gradient}}}
    data = f"{inner}\n".encode()
    form = add_object(source, FORM | own, data)
    outer = {"/Resources": {"/XObject": {"/Inner": form}}}
    group = {"/Group": {"/S": "/Transparency", "/CS": "/DeviceGray"}}
    nest = add_object(source, FORM | outer | group, b"/Inner Do")
    tile = {"/PatternType": 1, "/PaintType": 1, "/TilingType": 1, "/XStep": 300, "/YStep": 100}
    tile = add_object(source, tile | own | {"/BBox": [0, 660, 300, 760]}, data)
    image = {"/Subtype": "/Image", "/Width": 2, "/Height": 1, "/BitsPerComponent": 8}
    image = add_object(source, image | {"/ColorSpace": "/DeviceRGB"}, b"\xff\0\0\0\0\xff")
    states = {"/Mask": {"/SMask": {"/S": "/Alpha", "/G": nest} | (mask or {})}}
    inverse = {"/FunctionType": 2, "/Domain": [0, 1], "/N": 1, "/C0": [1], "/C1": [0]}
    whole = add_object(source, FORM | group, b"0 0 600 800 re f")
    states["/Nothing"] = {"/SMask": {"/S": "/Alpha", "/G": whole, "/TR": inverse}}
    states |= {"/Unmasked": {"/SMask": "/None"}, "/Clear": {"/ca": 0}}
    added = {"/XObject": {"/Nest": nest, "/Image": image}, "/Shading": {"/Shading": SHADING}}
    added |= {"/ExtGState": states, "/Pattern": {"/Gradient": gradient, "/Tile": tile}}
    resources.update(to_pdf(added))
    if annotation:
        entries = {"/Rect": FORM["/BBox"], "/F": 4} | annotation(form)
        source.pages[0].update(to_pdf({"/Annots": [add_object(source, entries)]}))
    return saved(source)


def ink(data):
    """Return the columns that are not blank, and their colours as blue, green and red."""
    darkest = picture(data).min(axis=0)
    (columns,) = (darkest.min(axis=1) < 128).nonzero()
    return columns, darkest[columns]


GRADIENT_TITLES = {
    "a pattern": {"page": GRADIENT + TITLE},
    "a pattern in a moved form": {
        "page": "1 0 0 1 90 -300 cm /Nest Do",
        "inner": GRADIENT + TITLE,
    },
    "a mask": {"page": f"/Mask gs {GRADIENT} {BOX} /Unmasked gs", "inner": TITLE},
    "a browser's mask": {
        "page": f"q {GRADIENT} /Nothing gs {BOX} /Mask gs {BOX} Q /Clear gs {TITLE}",
        "inner": TITLE,
    },
    "a clip and a box": {"page": f"q 7 Tr {TITLE} /Unmasked gs {GRADIENT} {BOX} Q"},
    "a clip and a shading": {"page": f"q 7 Tr {TITLE} /Shading sh Q"},
    "a filled clip and a picture": {"page": f"q 4 Tr {TITLE} 156 0 0 48 48 688 cm /Image Do Q"},
}


@pytest.mark.parametrize("case", GRADIENT_TITLES.values(), ids=GRADIENT_TITLES)
def test_a_gradient_runs_across_the_new_words_and_nowhere_else(case):
    data = drawn(**case)
    assert units(data) == ["Big sale"]
    result, warnings = written(data, lambda xml: "Huge summer sale")
    assert page_texts(result) == ["Huge summer sale"] and not warnings
    columns, colours = ink(result)
    left, _, right, _ = word(result, "Hugesummersale").box
    assert (columns[0], columns[-1]) == pytest.approx((left, right), abs=2) and right - left > 300
    assert colours[3, 2] > 200 > colours[3, 0] and colours[-4, 0] > 200 > colours[-4, 2]
    # The old words would fill the gap after the first new one.
    gap = word(result, "Huge").box[2] + 2, word(result, "summer").box[0] - 2
    assert not ((gap[0] < columns) & (columns < gap[1])).any()


def test_a_gradient_within_a_sentence_follows_its_words():
    rest = text_lines(212, 700, "today", font="/Bold", size=40)
    data = drawn(f"q /Mask gs {GRADIENT} {BOX} Q {rest}", inner=TITLE)
    assert units(data) == ['Big sale <g id="0">today</g>']
    result, _ = written(data, lambda xml: '<g id="0">Now</g> on sale')
    columns, colours = ink(result)
    coloured = columns[colours.max(axis=1) > 127]
    assert (coloured[0], coloured[-1]) == pytest.approx(word(result, "onsale").box[::2], abs=2)


def test_a_number_keeps_the_clip_that_it_shares_with_words():
    both = "BT /Bold 40 Tf 50 700 Td (25) Tj 0 -200 Td (Big sale) Tj ET"
    data = drawn(f"q 7 Tr {both} /Shading sh Q")
    result, _ = written(data)
    assert page_texts(result) == ["25 bIG SALE"]
    assert picture(data)[:200].min() == 0 and (picture(result) == picture(data))[:200].all()


def test_a_stencil_that_nothing_is_painted_through_stays_unseen():
    plain = text_lines(50, 100, "Good morning")
    assert units(drawn(f"q 7 Tr {TITLE} Q q /Mask gs Q {plain}", inner=TITLE)) == ["Good morning"]


def test_an_outline_shows_without_a_fill():
    assert units(drawn(f"/Clear gs 1 0 0 RG 2 Tr {TITLE}")) == ["Big sale"]


def test_a_gradient_behind_a_word_does_not_turn_black():
    data = drawn(f"q {GRADIENT} {BOX} Q {TITLE}")
    assert (picture(written(data)[0])[110] == picture(data)[110])[:60].all()


def shown_by(subtype, **entries):
    entries = {f"/{key}": value for key, value in entries.items()} | {"/Subtype": subtype}
    return {"page": "", "annotation": lambda form: entries | {"/AP": {"/N": form}}}


INSETS = {
    "a mask of light": {"page": "/Mask gs " + BOX, "ink": "1 g", "mask": {"/S": "/Luminosity"}},
    "words cut out of a box": {
        "page": "/Mask gs " + BOX,
        "ink": "1 g 0 0 600 800 re f 0 g",
        "mask": {"/S": "/Luminosity"},
    },
    "a tile": {"page": "/Pattern cs /Tile scn 0 0 600 800 re f"},
    "a stamp": shown_by("/Stamp"),
    "a comment on the page": shown_by("/FreeText"),
    "a stamp with states": {
        "page": "",
        "annotation": lambda form: {
            "/Subtype": "/Stamp",
            "/AS": "/On",
            "/AP": {"/N": {"/On": form}},
        },
    },
}


@pytest.mark.parametrize("case", INSETS.values(), ids=INSETS)
def test_an_inset_looks_as_if_it_had_been_made_with_the_new_words(case, tmp_path):
    def made_with(text):
        inner = f"{case.get('ink', '')} {text_lines(50, 700, text, font='/Bold', size=40)}"
        return drawn(inner=inner, **{key: case[key] for key in case.keys() - {"ink"}})

    data = made_with("Big sale")
    result, warnings = written(data, lambda xml: "Sold")
    old, new, wanted = (
        picture(each)[:200].astype(int) for each in (data, result, made_with("Sold"))
    )
    assert np.abs(new - wanted).sum() < np.abs(old - wanted).sum() / 4 and not warnings
    (tmp_path / "a.pdf").write_bytes(result)
    run_program("qpdf", "--check", tmp_path / "a.pdf", package="qpdf")


def test_words_in_a_mask_do_not_outgrow_what_it_shows():
    data = drawn("/Mask gs 0 0 600 800 re f", inner="1 g " + TITLE, mask={"/S": "/Luminosity"})
    columns, _ = ink(written(data, lambda xml: "Huge sale")[0])
    assert 150 < columns[-1] < 204


def test_the_texts_that_a_reader_draws_an_annotation_from_are_translated():
    def translated(case):
        result, _ = written(drawn(inner=TITLE, **case))
        return PdfReader(io.BytesIO(result)).pages[0].annotations[0]

    assert translated(shown_by("/FreeText", Contents="Big sale"))["/Contents"] == "bIG SALE"
    for caption, expected in [("Big sale", "bIG SALE"), ("l", "l")]:
        button = shown_by("/Widget", FT="/Btn", MK={"/CA": caption})
        assert translated(button)["/MK"]["/CA"] == expected


def test_a_button_is_translated_but_a_value_is_kept_with_a_warning():
    assert units(drawn(inner=TITLE, **shown_by("/Widget", FT="/Btn"))) == ["Big sale"]
    field = shown_by("/Widget", FT="/Ch", Opt=["Big sale"])
    data = drawn(inner=TITLE, **field | {"page": text_lines(50, 100, "Good morning")})
    assert units(data) == ["Good morning"]
    assert [(each.code, each.member) for each in written(data)[1]] == [("untranslated", "page 1")]


def test_a_scan_with_a_stamp_is_refused():
    with pytest.raises(UnsupportedFileError, match="is a scan"):
        units(drawn(**shown_by("/Stamp") | {"page": "600 0 0 800 0 0 cm /Image Do"}, inner=TITLE))


@pytest.mark.parametrize(("names", "expected"), [("dab", ["dab bad"]), ("123", [])])
def test_a_type_3_font_is_read_by_its_names_or_else_reported(names, expected):
    page = "BT /Drawn .1 Tf 50 700 Td [<010203>-40000<030201>] TJ ET "
    source = document([page + text_lines(50, 100, "Good morning")])
    names = [f"/{each}" for each in names]
    font = {"/Type": "/Font", "/Subtype": "/Type3", "/Encoding": {"/Differences": [1, *names]}}
    font |= {"/FontMatrix": [1, 0, 0, 1, 0, 0], "/FontBBox": [0, 0, 50, 70]}
    font |= {"/FirstChar": 1, "/LastChar": 3, "/Widths": [50] * 3}
    font["/CharProcs"] = dict.fromkeys(names, add_object(source, {}, b"50 0 d0 0 0 40 70 re f"))
    source.pages[0]["/Resources"]["/Font"].update(to_pdf({"/Drawn": add_object(source, font)}))
    assert units(saved(source)) == [*expected, "Good morning"]
    result, warnings = written(saved(source))
    if expected:
        assert word(result, "DAB").size == pytest.approx(10) and not warnings
    else:
        assert warnings[0].message.startswith("Page 1 has fonts that do not say")
