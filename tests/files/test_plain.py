import pytest

from tests.support.sample_files import SAMPLES, text_of, translated
from tests.support.word_model import Model, append_o, copy, says
from translator_server.errors import BadRequestError
from translator_server.files.identify import STANDARD_INPUT, identify
from translator_server.text.encoding import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
RUSSIAN, JAPANESE = "Это мой дом.", "これは私の家です。"
PAGE = '<html><head><meta charset="{}"></head><body><p>{}</p></body></html>'
XML = '<?xml version="1.0" encoding="{}"?>\n<a>{}</a>'


def read_text(data):
    return text_of("a.txt", data, Model(copy), text_format="text")


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize(
    "text",
    [
        "",
        "Für one.\r\n\r\nTwo\r\n",
        RUSSIAN,
        JAPANESE,
        "5 €",
        "ÉÉÉ ÀÀÀ",
        "a\u200bb\u200bc\u00add",
        "A \x1b[1mbold\x1b[0m wörd.",
    ],
)
def test_unicode_is_read(text, encoding):
    assert read_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["Hello.\n", "Für one.\r\n", f"<p>{RUSSIAN}</p>"])
def test_wide_unicode_that_starts_in_latin_needs_no_byte_order_mark(text, encoding):
    assert read_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["für", "für\n", "Grüße\n", "Öl", "“Für”", "Été à Noël", "5 €"])
def test_windows_1252_is_read(text):
    assert read_text(text.encode("cp1252")) == text


@pytest.mark.parametrize("start", ["", "An ASCII line.\n" * 20_000], ids=["short", "late"])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Магазин сегодня закрыт, вызови такси."),
        ("cp1250", "Sklep jest dziś zamknięty, proszę pana."),
        ("gbk", "商店今天关门了，请明天再来。"),
        ("shift_jis", JAPANESE),
    ],
)
def test_a_legacy_encoding_is_detected(start, encoding, text):
    assert decode((start + text * 40).encode(encoding)) == start + text * 40


@pytest.mark.parametrize(
    ("declared", "saved_as"), [("ISO-8859-2",) * 2, ("CP1250",) * 2, ("CP1250", "utf-8")]
)
def test_a_po_file_is_read_in_its_charset(declared, saved_as):
    po = f'msgid ""\nmsgstr "Content-Type: text/plain; charset={declared}\\n"\n\nmsgid "Zażółć"'
    assert decode(po.encode(saved_as)) == po


@pytest.mark.parametrize("template", [PAGE, XML], ids=["html", "xml"])
@pytest.mark.parametrize(
    ("declared", "saved_as", "text"),
    [
        ("Shift_JIS", "shift_jis", JAPANESE),
        ("EUC-JP", "euc_jp", JAPANESE),
        ("windows-1251", "cp1251", RUSSIAN),
        ("KOI8-R", "koi8_r", RUSSIAN),
        ("ISO-8859-2", "iso8859_2", "Zażółć"),
        ("ISO-8859-15", "iso8859_15", "5 €"),
        ("ISO-2022-JP", "iso2022_jp", JAPANESE),
        ("Big5", "big5", "這是房子。"),
        ("windows-1252", "cp1252", "für"),
        ("ISO-8859-1", "cp1252", "“Für”"),
        # An editor that saves a file as Unicode leaves its declaration as it was.
        ("windows-1251", "utf-8", RUSSIAN),
        ("ISO-8859-1", "utf-8", "für"),
        ("UTF-8", "utf-16", "für"),
    ],
)
def test_markup_is_read_in_the_encoding_that_it_declares(template, declared, saved_as, text):
    markup = template.format(declared, text)
    assert read_text(markup.encode(saved_as)) == markup


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"one two three\0", "not text"),
        (b"one two three four five\0", "not text"),
        ("Hello.".encode("utf-16")[:-1], "UTF-16, but line 1"),
        (b"\x7fELF\2\1\1\0\0\0", "not text"),
        ("Die Größe\n".encode() + b"it\x92s", "UTF-8, but line 2"),
        (RUSSIAN.encode() + b"\xff", "UTF-8, but line 1"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(data, cause):
    with pytest.raises(BadRequestError, match=rf"a\.txt .*{cause}.* as UTF-8"):
        read_text(data)


@pytest.mark.parametrize(
    ("name", "data", "asked", "expected"),
    [
        ("a.txt", b"One", None, "text"),
        ("a.txt", b"One", "html", "html"),
        ("a.json", b"{}", "text", "text"),
        ("a.HTM", b"One", None, "html"),
        ("a.md", b"<html>", None, "markdown"),
        ("a.txt", b'# note\r\nmsgid ""\r\nmsgstr ""\r\n', "text", "PO"),
        ("a.xml", SAMPLES["XLIFF"].data, None, "XLIFF"),
        ("a.txt", SAMPLES["SubRip"].data.decode().encode("utf-16"), None, "SubRip"),
        ("a.xml", SAMPLES["Android"].data, "xml", "xml"),
        ("a.xml", b"<resources><link>One</link></resources>", None, "xml"),
        ("a.xml", b"<html>One</html>", None, "xml"),
        ("a.csv", b"a,b", "text", "text"),
        ("a", b"<!DOCTYPE html>One", None, "html"),
        (STANDARD_INPUT, b'\n<?xml version="1.0"?><a/>', None, "xml"),
        (STANDARD_INPUT, b"One", None, "text"),
        ("a.py", b"One", "text", "text"),
    ],
)
def test_the_format_comes_from_the_flag_the_suffix_or_the_content(name, data, asked, expected):
    assert identify(name, data, asked).name == expected


def test_written_markup_declares_utf_8():
    saved = XML.format("Shift_JIS", JAPANESE).encode("shift_jis")
    assert text_of("a.xml", saved, Model(copy)) == XML.format("utf-8", JAPANESE)
    assert '<meta charset="utf-8">' in text_of("a.html", PAGE.format("windows-1252", "one"))
    assert '<meta charset="UTF-8">' in text_of("a.html", PAGE.format("UTF-8", "one"))


def test_a_page_gets_its_attributes_language_and_direction():
    result = text_of("a.html", '<html lang="en"><img alt="a tree"></html>', target="ar")
    assert result == '<html dir="rtl" lang="ar"><img alt="ao treeo"></html>'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_link_that_is_wrapped_between_its_brackets_stays_one(newline):
    template = "{} [{}]\n[the id]\n\n[the id]: guide.md\n".replace("\n", newline)
    result = translated("a.md", template.format("read", "this guide"))
    assert result.data.decode() == template.format("reado", "thiso guideo")
    assert not result.warnings


def test_a_labels_dots_inside_a_tag_are_not_shown_to_the_model():
    def invents(tokens):
        return says("What do you think")(tokens) if "." in tokens else append_o(tokens)

    assert text_of("a.html", "Open <b>file...</b>", Model(invents)) == "Openo <b>fileo...</b>"


def test_a_pages_label_in_the_sidebar_is_translated():
    template = "---\nid: intro\nsidebar_label: {}\n---\n"
    assert text_of("a.md", template.format("first steps")) == template.format("firsto stepso")


def test_a_declaration_holds_for_letters_far_behind_it():
    page = PAGE.format("ISO-8859-15", "An ASCII line. " * 2000 + "5 €")
    assert decode(page.encode("iso8859_15")) == page


def test_markdown_keeps_its_code_and_references():
    template = "[{}][the id]\n\n    some code\n\n[the id]: guide.md\n"
    assert text_of("a.md", template.format("go on")) == template.format("goo ono")


@pytest.mark.parametrize("gap", [" ", "\r\n", "\n\n"])
def test_a_long_text_may_have_more_sentences_than_an_item(gap, monkeypatch):
    monkeypatch.setattr("translator_server.text.bounds.MAX_SENTENCES", 150)
    sentence = f"Go{' ' * 1000}1.{gap}"
    assert text_of("a.txt", sentence * 250) == sentence.replace("Go", "Goo") * 250


def test_an_element_in_the_sources_direction_is_turned():
    page = '<p dir="{}">{}</p><p dir="ltr" lang="fr">1</p>'
    assert text_of("a.html", page.format("ltr", "one"), target="he") == page.format("rtl", "oneo")
