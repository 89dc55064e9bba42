"""The `translate` command, on a stand-in model that adds an "o" to each word."""

import io
import sys
from types import SimpleNamespace

import pytest

from tests.support.word_model import Model, copy
from translator_server.errors import BadRequestError
from translator_server.files.translate import translate_file


def server(model):
    return SimpleNamespace(stream=lambda items: model.pieces(*items))


@pytest.fixture
def translate(tmp_path):
    def run(name, data, text_format=None):
        (tmp_path / name).write_bytes(data)
        output = tmp_path / "out"
        translate_file(server(Model()), str(tmp_path / name), None, None, text_format, str(output))
        return output.read_bytes().decode()

    return run


def test_the_output_is_utf_8_with_the_same_line_ends(translate, capsys):
    saved = "Für one.\r\n\r\nTwo\r\n".encode("utf-16")
    assert translate("a.txt", saved) == "Füro oneo.\r\n\r\nTwoo\r\n"
    assert not capsys.readouterr().err


def test_a_guessed_encoding_is_reported(translate, capsys):
    assert translate("a.txt", "für".encode("cp1252")) == "füro"
    assert "read as Windows-1252" in capsys.readouterr().err


def test_the_format_reaches_the_model(translate):
    assert translate("a.txt", b"One\nTwo") == "Oneo\nTwoo"
    assert translate("a.txt", b"One\nTwo", "html") == "Oneo Twoo"
    page = "<meta charset='windows-1252'><p>Für\none</p>".encode("cp1252")
    assert translate("a.html", page) == "<meta charset='utf-8'><p>Füro oneo</p>"


def test_a_refused_file_leaves_no_output(translate, tmp_path):
    with pytest.raises(BadRequestError, match="is PO"):
        translate("a.po", b"")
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
