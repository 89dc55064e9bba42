import pytest

from translator_server.errors import BadRequestError
from translator_server.files import text_file

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
RUSSIAN, JAPANESE = "Это мой дом.", "これは私の家です。"
PAGE = '<html><head><meta charset="{}"></head><body><p>{}</p></body></html>'
XML = '<?xml version="1.0" encoding="{}"?>\n<a>{}</a>'


def read_text(data, name="a.txt"):
    found = text_file.read(name, data)
    return found.text, found.warning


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
        (PAGE.format("UTF-8", "für").encode("cp1252"), "an encoding"),
        (JAPANESE.encode("shift_jis"), "an encoding"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(data, cause):
    with pytest.raises(BadRequestError, match=rf"a\.txt .*{cause}.*Save it as UTF-8"):
        read_text(data)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.po", b"", "is PO"),
        ("a.txt", b'# note\nmsgid ""\nmsgstr ""\n', "is PO"),
        ("a.xml", b'<?xml version="1.0"?>\n<xliff version="1.2">', "is XLIFF"),
        ("a.txt", "1\r\n00:00:01,000 --> 00:00:02,000\r\nHi".encode("utf-16"), "is SRT"),
        ("a.docx", b"PK\x03\x04", "is docx"),
        ("a", b"\xd0\xcf\x11\xe0\0", "is an office"),
        ("a.json", b'{"title": "Hello"}', "is JSON.*--format text"),
    ],
)
def test_what_would_be_damaged_is_refused_by_name(name, data, message):
    with pytest.raises(BadRequestError, match=message):
        text_file.read(name, data)


@pytest.mark.parametrize(
    ("name", "data", "asked", "expected"),
    [
        ("a.txt", b"One", None, "text"),
        ("a.txt", b"One", "html", "html"),
        ("a.json", b"{}", "text", "text"),
        ("a.HTM", b"One", None, "html"),
        ("a", b"<!DOCTYPE html>One", None, "html"),
        ("a", b'\n<?xml version="1.0"?><a/>', None, "xml"),
    ],
)
def test_the_format_comes_from_the_flag_the_suffix_or_the_content(name, data, asked, expected):
    assert text_file.read(name, data, asked).format == expected


def test_written_markup_declares_utf_8():
    for template, text_format in [(PAGE, "html"), (XML, "xml")]:
        written = text_file.to_bytes(template.format("Shift_JIS", "für"), text_format)
        assert written == template.format("utf-8", "für").encode()
    for markup, text_format in [(PAGE.format("UTF-8", ""), "html"), (PAGE.format("a", ""), "text")]:
        assert text_file.to_bytes(markup, text_format) == markup.encode()
