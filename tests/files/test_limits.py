"""Files that are refused, each before any of its text reaches a model."""

import struct
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.sample_files import SAMPLES, members, models_of, translated, word_file, zipped
from tests.support.word_model import Model
from translator_server.errors import TooLargeError, UnsupportedFileError
from translator_server.files.slots import SMALL_BYTES, Slot
from translator_server.files.translation import FileTranslation
from translator_server.messages import Item

OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(100)
DOCUMENT = word_file("<w:p><w:r><w:t>one</w:t></w:r></w:p>")


def with_entry_field(data, offset, layout, value):
    """Change a field of the last member's entry in a zip's directory."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.rindex(b"PK\x01\x02") + offset, value)
    return bytes(changed)


WITH_PICTURE = zipped(members(DOCUMENT) | {"word/media/a.png": "picture"})
REFUSED = {
    "is a PDF.*made from": ("a.txt", b"%PDF-1.7"),
    "is RTF.*docx": ("a.rtf", b""),
    "is TMX": ("a.xml", b'<?xml version="1.0"?>\n<tmx>'),
    "old Office format.*Save it as docx": ("a.docx", OLD_OFFICE),
    "is encrypted. Save": ("a.docx", OLD_OFFICE + "EncryptedPackage".encode("utf-16-le")),
    "is encrypted": ("a.docx", with_entry_field(DOCUMENT, 8, "<H", 1)),
    "zip archive.*Unpack": ("a", zipped({"a.txt": "one"})),
    "is YAML.*--format text": ("a.yaml", b"title: Hello"),
    "no folder word/": ("a.docx", SAMPLES["xlsx"].data),
    "a.png fails its checksum": ("a.docx", with_entry_field(WITH_PICTURE, 16, "<I", 1)),
    "packed in a way": ("a.docx", with_entry_field(DOCUMENT, 10, "<H", 12)),
    "line 2 of word/document.xml is not well-formed": ("a.docx", word_file("\n<w:p>")),
    "far too many names": ("a.docx", word_file("".join(f"<a{n}/>" for n in range(10_001)))),
    "has a DTD": ("a.docx", word_file("", document='<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')),
    "line 2 is not valid JSON": ("a.json", b'{"a": "b",\n// a note\n}'),
    "is not SubRip": ("a.srt", b"{1}{25}Hello"),
}
REPEATED_FORMATTING = (
    f'<w:p><w:r><w:rPr><w:b w:val="{"1" * 10**5}"/></w:rPr>{"<w:t>a</w:t>" * 2000}</w:r></w:p>'
)
TOO_LARGE = {
    "unpacks to more than 512 MiB": ("a.docx", with_entry_field(WITH_PICTURE, 24, "<I", 2**30)),
    "more than 64 MiB of XML": ("a.docx", with_entry_field(DOCUMENT, 24, "<I", 2**27)),
    "docx nests more than 100": ("a.docx", word_file("<w:p>" * 200 + "</w:p>" * 200)),
    "more than 200000 texts": ("a.srt", ("0:1 --> 0:2\n" + ("a<" * 4000 + "\n") * 51).encode()),
    "more than 1048576 characters": ("a.po", b'msgid "' + b"a" * 2**20 + b'"\nmsgstr ""'),
    "too much text and formatting": ("a.docx", word_file(REPEATED_FORMATTING)),
    "more than 16777216 characters": ("a.json", b"[]" + b" " * 2**24),
    "json nests more than 100": ("a.json", b"[" * 100_000),
    "more than 200000 elements": ("a.docx", word_file(f"<w:p>{'<w:r/>' * 200_001}</w:p>")),
}


@pytest.mark.parametrize("message", REFUSED | TOO_LARGE)
def test_a_refusal_names_its_cause(message):
    name, data = (REFUSED | TOO_LARGE)[message]
    model = Model()
    with pytest.raises(
        TooLargeError if message in TOO_LARGE else UnsupportedFileError, match=message
    ):
        translated(name, data, model)
    assert not model.calls


def test_a_small_file_does_not_wait_for_large_ones():
    def refuse_to_wait():
        raise TimeoutError

    impatient = replace(models_of(Model()), check=refuse_to_wait)
    packs_well = word_file(" " * SMALL_BYTES)
    with closing(Slot(refuse_to_wait)) as first, closing(Slot(refuse_to_wait)) as second:
        first.hold(SMALL_BYTES + 1)
        second.hold(SMALL_BYTES + 1)
        assert b"oneo" in members(translated("a.docx", DOCUMENT).data)["word/document.xml"]
        # Each of these waits, and must give up its slot for small files before it does.
        for _ in range(2):
            with pytest.raises(TimeoutError) as raised:
                FileTranslation("a.docx", packs_well, Item(""), impatient)
            assert raised.traceback[-2].name == "hold"
        assert translated("a.txt", b"one").data == b"oneo"
