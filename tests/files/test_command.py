"""The `translate` command, on stand-in models that add a word to each sentence."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.sample_files import SAMPLES
from translator_server.errors import BadRequestError, EngineError
from translator_server.files.command import translate_files

PAIRS = [("en", "de", "german"), ("en", "fr", "french"), ("es", "de", "spanish")]


@pytest.fixture
def translate(fake_server, world, tmp_path, monkeypatch):
    models = []
    for source, target, word in PAIRS:
        (world.folder / word).write_text(word)
        models.append({"model": word, "text": "document", "source": source, "target": target})
    server = fake_server(*models)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def run(*files, source=None, target=None, text_format=None, output=None):
        translate_files(server, files, source, target, text_format, output)

    return run


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def written(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def test_the_output_is_utf_8_with_the_same_line_ends(translate, capsys):
    write("a.txt", "Für One\r\n\r\nTwo\r\n".encode("utf-16"))
    translate("a.txt", output="out")
    assert Path("out").read_bytes().decode() == "Für One german\r\n\r\nTwo german\r\n"
    assert not capsys.readouterr().err


def test_the_format_reaches_the_model(translate, capsys):
    write("a.txt", "One\nTwo")
    translate("a.txt", text_format="html")
    assert capsys.readouterr().out == "One Two german"


def test_standard_input_goes_to_standard_output_and_warnings_to_standard_error(
    translate, monkeypatch, capsys
):
    text = "Für\n\nit is a house\n".encode("cp1252")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    translate()
    output, errors = capsys.readouterr()
    assert output == "Für german\n\nit is a house german\n"
    encoding, untranslated = errors.splitlines()
    assert encoding.startswith("warning (encoding_guessed)") and "Windows-1252" in encoding
    assert untranslated.startswith(
        'warning (untranslated): standard input (de), line 3, "it is a house": '
    )


@pytest.mark.parametrize(
    ("target", "output", "names"),
    [
        ("de, fr", "out/", ["de/a.txt", "de/sub/b.po", "fr/a.txt", "fr/sub/b.po"]),
        ("de", "out/", ["a.txt", "sub/b.po"]),
        ("de", "out/{name}.{lang}", ["a.de.txt", "sub/b.de.po"]),
        ("fr", "out/{lang}/{name}.new", ["fr/a.new", "fr/sub/b.new"]),
    ],
)
def test_a_folder_goes_into_several_languages(translate, capsys, target, output, names):
    write("in/a.txt", "One")
    write("in/sub/b.pot", 'msgid "One"\nmsgstr ""\n')
    write("in/logo.png", "picture")
    write("in/.git/c.txt", "One")
    translate("in", target=target, output=output)
    results = written("out")
    assert sorted(results) == names
    for name, text in results.items():
        assert ("One french" if name.startswith("fr") else "One german") in text
    assert "logo.png" in capsys.readouterr().err


def test_a_files_language_is_detected_once(translate, capsys):
    strings = {"a": "No", "b": "La casa es muy bonita y tiene un jardín grande.", "c": "Download"}
    write("a.json", json.dumps(strings))
    translate("a.json", source="auto", target="de")
    assert all("spanish" in text for text in json.loads(capsys.readouterr().out).values())


def test_an_existing_output_only_gains_its_missing_strings(translate):
    write("en.json", '{"a": "One", "b": "Two"}')
    write("de.json", '{"a": "Eins"}')
    Path("de.json").chmod(0o600)
    translate("en.json", target="de", output="{lang}.json")
    assert json.loads(written()["de.json"]) == {"a": "Eins", "b": "Two german"}
    assert Path("de.json").stat().st_mode & 0o777 == 0o600


def test_a_file_that_fails_does_not_stop_the_others(translate, capsys):
    write("a.docx", SAMPLES["docx"].data[:-30])
    write("b.txt", "One")
    with pytest.raises(BadRequestError, match="1 of 2"):
        translate("a.docx", "b.txt", output="out/")
    assert written("out") == {"b.txt": "One german"}
    assert "a.docx is damaged" in capsys.readouterr().err


def test_a_failure_leaves_the_old_output_and_nothing_else(translate, monkeypatch):
    before = {"a.txt": "One\npoison", "b.txt": "One", "out": "old"}
    for name, content in before.items():
        write(name, content)
    with pytest.raises(EngineError):
        translate("a.txt", output="out")

    def fill_the_disk(path, data):
        with path.open("wb") as file:
            file.write(data[:2])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BadRequestError, match="Cannot write out: No space"):
        translate("b.txt", output="out")
    assert written() == before


def test_a_link_or_a_device_is_written_through(translate):
    write("a.txt", "One")
    Path("link").symlink_to("real")
    translate("a.txt", output="link")
    assert Path("link").is_symlink() and written()["real"] == "One german"
    translate("a.txt", output=os.devnull)
    assert Path(os.devnull).is_char_device()


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (["missing"], {}, "Cannot read missing"),
        (["a.txt"], {"output": "no/out"}, "Cannot write"),
        (["a.txt"], {"output": "a.txt"}, "never overwritten"),
        (["a.txt"], {"output": "link.txt"}, "never overwritten"),
        (["."], {"output": "."}, "never overwritten"),
        (["a.txt"], {"target": "de,fr"}, "need -o"),
        (["a.txt"], {"target": "de,fr", "output": "out"}, "Put {name} or {lang}"),
        (["a.txt"], {"output": "{lang}.txt"}, "--target"),
        (["a.txt"], {"target": "ja"}, "No model translates into 'ja'"),
    ],
)
def test_mistakes_are_refused_before_any_work(translate, world, files, options, message):
    write("a.txt", "One")
    os.link("a.txt", "link.txt")
    with pytest.raises(BadRequestError, match=message):
        translate(*files, **options)
    assert not world.batches
    assert written() == {"a.txt": "One", "link.txt": "One"}


def test_a_model_that_takes_its_text_raw_is_still_given_markdown(fake_server, tmp_path, capsys):
    write(tmp_path / "a.md", "One *two*\n")
    translate_files(fake_server({"model": "one"}), [str(tmp_path / "a.md")], None, None, None, None)
    assert capsys.readouterr().out == "One *two*\n"
