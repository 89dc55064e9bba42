import pytest

from tests.support.sample_files import SAMPLES, text_of, translated
from tests.support.word_model import Model, copy
from translator_server.errors import BadRequestError
from translator_server.files.identify import identify

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
RUSSIAN, JAPANESE = "Это мой дом.", "これは私の家です。"
PAGE = '<html><head><meta charset="{}"></head><body><p>{}</p></body></html>'
XML = '<?xml version="1.0" encoding="{}"?>\n<a>{}</a>'


def read_text(data):
    result = translated("a.txt", data, Model(copy), text_format="text")
    guesses = [each.message for each in result.warnings if each.code == "encoding_guessed"]
    return result.data.decode(), guesses[0] if guesses else None


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize(
    "text",
    [
        "",
        "Für one.\r\n\r\nTwo\r\n",
        RUSSIAN,
        JAPANESE,
        # charset-normalizer's own scores take these for noise, or for another encoding.
        "5 €",
        "ÉÉÉ ÀÀÀ",
        "a\u200bb\u200bc\u00add",
        "A \x1b[1mbold\x1b[0m word.",
    ],
)
def test_unicode_is_read(text, encoding):
    assert read_text(text.encode(encoding)) == (text, None)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["Hello.\n", "Für one.\r\n", f"<p>{RUSSIAN}</p>"])
def test_wide_unicode_that_starts_in_latin_needs_no_byte_order_mark(text, encoding):
    assert read_text(text.encode(encoding)) == (text, None)


@pytest.mark.parametrize("text", ["für", "für\n", "Grüße\n", "Öl", "“Für”", "Été à Noël", "5 €"])
def test_windows_1252_is_read_with_a_warning(text):
    found, warning = read_text(text.encode("cp1252"))
    assert found == text
    assert "a.txt is not valid UTF-8, so it was read as Windows-1252" in warning


@pytest.mark.parametrize("template", [PAGE, XML], ids=["html", "xml"])
@pytest.mark.parametrize(
    ("declared", "saved_as", "text"),
    [
        ("Shift_JIS", "shift_jis", JAPANESE),
        ("EUC-JP", "euc_jp", JAPANESE),
        ("windows-1251", "cp1251", RUSSIAN),
        ("KOI8-R", "koi8_r", RUSSIAN),
        ("ISO-8859-2", "iso8859_2", "Zażółć"),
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
    assert read_text(markup.encode(saved_as)) == (markup, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"one two three\0", "zero bytes"),
        (b"one two three four five\0", "zero bytes"),
        (RUSSIAN.encode("utf-16-le"), "without a byte order mark"),
        ("Hello.".encode("utf-16")[:-1], "zero bytes"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (PAGE.format("ISO-2022-JP", JAPANESE).encode("iso2022_jp"), "an encoding"),
        (JAPANESE.encode("shift_jis"), "an encoding"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(data, cause):
    with pytest.raises(BadRequestError, match=rf"a\.txt .*{cause}.*Save it as UTF-8"):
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
        ("a", b'\n<?xml version="1.0"?><a/>', None, "xml"),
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


def test_markdown_keeps_its_code_and_references():
    template = "[{}][the id]\n\n    some code\n\n[the id]: guide.md\n"
    assert text_of("a.md", template.format("go on")) == template.format("goo ono")
