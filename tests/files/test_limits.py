"""Files that are refused, each before any of its text reaches a model."""

import struct

import pytest

from tests.support.sample_files import SAMPLES, members, translated, word_file, zipped
from tests.support.word_model import Model
from translator_server.errors import TooLargeError, UnsupportedFileError
from translator_server.files.child import PassLimits
from translator_server.files.passes import MAX_UNITS, FilePass, Unit

OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(100)
DOCUMENT = word_file("<w:p><w:r><w:t>one</w:t></w:r></w:p>")


def with_entry_field(data, offset, layout, value):
    """Change a field of the last member's entry in a zip's directory."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.rindex(b"PK\x01\x02") + offset, value)
    return bytes(changed)


WITH_PICTURE = zipped(members(DOCUMENT) | {"word/media/a.png": "picture"})
REFUSED = {
    "is damaged: its structure": ("a.txt", b"%PDF-1.7"),
    "is RTF.*docx": ("a.rtf", b""),
    "is TMX": ("a.xml", b'<?xml version="1.0"?>\n<tmx>'),
    "old Office format.*Save it as docx": ("a.docx", OLD_OFFICE),
    "is encrypted. Save": ("a.docx", OLD_OFFICE + "EncryptedPackage".encode("utf-16-le")),
    "is encrypted": ("a.docx", with_entry_field(DOCUMENT, 8, "<H", 1)),
    "zip archive.*Unpack": ("a", zipped({"a.txt": "one"})),
    r"is a \.py file.* \.docx .*--format text": ("a.py", b"print('Hello')"),
    r"is a \.svg file": ("a.svg", b'<?xml version="1.0"?><svg/>'),
    r"is a \.xlsb file": ("a.xlsb", zipped({"xl/workbook.bin": ""})),
    "README has no suffix": ("README", b"Hello"),
    "a.eml is an e-mail": ("a.eml", b"Subject: Hello"),
    "a.msg is an e-mail": ("a.msg", OLD_OFFICE),
    "is a picture.*OCR": ("a", b"\x89PNG\r\n"),
    "no folder word/": ("a.docx", SAMPLES["xlsx"].data),
    "a.png fails its checksum": ("a.docx", with_entry_field(WITH_PICTURE, 16, "<I", 1)),
    "packed in a way": ("a.docx", with_entry_field(DOCUMENT, 10, "<H", 12)),
    "line 2 of word/document.xml is not well-formed": ("a.docx", word_file("\n<w:p>")),
    "has a DTD": ("a.docx", word_file("", document='<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')),
    "line 2 is not valid JSON": ("a.json", b'{"a": "b",\nnote\n}'),
    "is not SubRip": ("a.srt", b"{1}{25}Hello"),
}
LONG_STYLE = f'<w:rPr><w:b w:val="{"1" * 10**5}"/></w:rPr>'
REPEATED_FORMATTING = f"<w:p><w:r>{LONG_STYLE}{'<w:t>a</w:t><w:br/>' * 2000}</w:r></w:p>"
TOO_LARGE = {
    "unpacks to more than 512 MiB": ("a.docx", with_entry_field(WITH_PICTURE, 24, "<I", 2**30)),
    "docx nests too deeply": (
        "a.docx",
        word_file(f"<w:p>{'<w:ins>' * 2000}<w:r/>{'</w:ins>' * 2000}</w:p>"),
    ),
    "json nests too deeply": ("a.json", b"[" * 100_000),
    "a.docx is too large for the 130 MiB": ("a.docx", word_file(REPEATED_FORMATTING)),
    "a.json is too large for the 130 MiB": ("a.json", b"[" + b"[]," * 10**6 + b"0]"),
    "a.txt is too large for the 130 MiB": ("a.txt", b"one " * 2**21),
    "a.xlf is too large for the 130 MiB": ("a.xlf", b'<a b="' + b"c" * 10**7 + b'"/>'),
}


@pytest.mark.parametrize("message", REFUSED | TOO_LARGE)
def test_a_refusal_names_its_cause(message):
    name, data = (REFUSED | TOO_LARGE)[message]
    model = Model()
    with pytest.raises(
        TooLargeError if message in TOO_LARGE else UnsupportedFileError, match=message
    ):
        translated(name, data, model, limits=PassLimits(130 * 2**20))
    assert not model.calls


def test_too_many_texts_are_refused():
    file = FilePass("a.json", "de", units=dict.fromkeys(range(MAX_UNITS)))
    with pytest.raises(TooLargeError, match="more than 200000 texts"):
        file.result(Unit("One more", "text"))
