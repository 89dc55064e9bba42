import io
import sys
from types import SimpleNamespace

import pytest

from tests.support.word_model import Model, copy
from translator_server.config.schema import Config
from translator_server.errors import BadRequestError
from translator_server.files.translate import translate_file


def server(model):
    return SimpleNamespace(
        config=Config(models=()), stream=lambda items, call: model.pieces(*items)
    )


@pytest.fixture
def translate(tmp_path):
    def run(name, data, text_format=None):
        (tmp_path / name).write_bytes(data)
        output = tmp_path / "out"
        translate_file(server(Model()), str(tmp_path / name), None, None, text_format, str(output))
        return output.read_bytes().decode()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_are_read_as_people_save_them(translate, encoding):
    assert (
        translate("a.txt", "Für one.\r\n\r\nTwo\r\n".encode(encoding))
        == "Füro oneo.\r\n\r\nTwoo\r\n"
    )


def test_the_format_comes_from_the_flag_the_suffix_or_the_content(translate):
    assert translate("a.txt", b"One\nTwo  x") == "Oneo\nTwoo xo"
    assert translate("a.txt", b"One\nTwo", "html") == "Oneo Twoo"
    assert translate("a.HTM", b"One\nTwo") == "Oneo Twoo"
    assert translate("a", b"<!DOCTYPE html>One\nTwo") == "<!DOCTYPE html>Oneo Twoo"


def test_a_declared_encoding_is_read_and_the_output_declares_its_own(translate):
    page = "<meta charset='windows-1252'><p>Für</p>".encode("cp1252")
    assert translate("a.html", page) == "<meta charset='utf-8'><p>Füro</p>"
    page = "<meta charset='ISO-8859-1'><p>“Für”</p>".encode("cp1252")
    assert translate("a.html", page) == "<meta charset='utf-8'><p>“Füro”</p>"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.po", b"", "is PO"),
        ("a.txt", b'# note\nmsgid ""\nmsgstr ""\n', "is PO"),
        ("a.xml", b'<?xml version="1.0"?>\n<xliff version="1.2">', "is XLIFF"),
        ("a.txt", "1\r\n00:00:01,000 --> 00:00:02,000\r\nHi".encode("utf-16"), "is SRT"),
        ("a.docx", b"PK\x03\x04", "is docx"),
        ("a.json", b'{"title": "Hello"}', "is JSON.*--format text"),
        ("a.txt", "one\nfür".encode("cp1252"), "line 2 is not valid UTF-8"),
        ("a.bin", b"one two three four five\0", "not text|not valid"),
    ],
)
def test_what_would_be_damaged_is_refused_by_name(translate, tmp_path, name, data, message):
    with pytest.raises(BadRequestError, match=message):
        translate(name, data)
    assert not (tmp_path / "out").exists()


def test_bad_paths_are_refused_before_any_work(tmp_path):
    model = Model()
    with pytest.raises(BadRequestError, match=r"Cannot read .*missing"):
        translate_file(server(model), str(tmp_path / "missing"), None, None, None, None)
    with pytest.raises(BadRequestError, match="Cannot write"):
        translate_file(server(model), __file__, None, None, None, str(tmp_path / "no" / "out"))
    assert not model.calls


def test_standard_input_goes_to_standard_output_and_warnings_to_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"it is a house\n")))
    translate_file(server(Model(copy)), None, None, None, None, None)
    output, errors = capsys.readouterr()
    assert output == "it is a house\n"
    assert errors.startswith("warning (untranslated)")
