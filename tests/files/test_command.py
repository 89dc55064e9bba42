"""The `translate` command, on stand-in models that add a word to each sentence."""

import io
import json
import os
import resource
import sys
from pathlib import Path

import pytest

from tests.support.command import write, written
from tests.support.sample_files import SAMPLES, xliff_1
from translator_server.errors import BadRequestError, EngineError
from translator_server.files.command import models as command
from translator_server.files.command.job import Arguments
from translator_server.files.command.run import translate_files
from translator_server.messages import Item


def test_the_output_is_utf_8_with_the_same_line_ends(translate, capsys):
    write("a.txt", "Für One\r\n\r\nTwo\r\n".encode("utf-16"))
    translate("a.txt", output="out")
    assert Path("out").read_bytes().decode() == "Für One german\r\n\r\nTwo german\r\n"
    assert capsys.readouterr().err == "translation: 1 new\n"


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
    (untranslated,) = errors.splitlines()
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


@pytest.mark.parametrize(
    ("name", "source", "existing"),
    [
        ("a.po", 'msgid "Two"\nmsgstr ""\n', 'msgid "One"\nmsgstr "Eins"\n'),
        (
            "a.xlf",
            xliff_1('<trans-unit id="2"><source>Two</source></trans-unit>'),
            xliff_1('<trans-unit id="1"><source>One</source><target>Eins</target></trans-unit>'),
        ),
        ("a.json", '{"b": "Two"}', '{"a": "Eins"}'),
    ],
)
def test_a_localisation_file_is_merged_unless_it_is_overwritten(translate, name, source, existing):
    write(name, source)
    write(f"de/{name}", existing)
    translate(name, target="de", output="de/")
    assert "Eins" in written("de")[name] and "Two german" in written("de")[name]
    before = Path("de", name).stat()
    translate(name, target="de", output="de/")
    assert Path("de", name).stat().st_mtime_ns == before.st_mtime_ns
    translate(name, target="de", output="de/", overwrite=True)
    assert "Eins" not in written("de")[name] and "Two german" in written("de")[name]


def test_the_existing_output_names_the_target(translate):
    write("m.pot", 'msgid "One"\nmsgstr ""\n')
    write("fr.po", 'msgid ""\nmsgstr "Language: fr\\n"\n')
    translate("m.pot", output="fr.po")
    assert "One french" in written()["fr.po"]


@pytest.mark.parametrize(
    ("existing", "cause"),
    [("<<<<<<< HEAD\n", "damaged: line 1"), ('msgid ""\nmsgstr "Language: fr"', "is in 'fr'")],
)
def test_an_output_that_cannot_be_merged_needs_overwrite(translate, world, existing, cause):
    write("m.pot", 'msgid "One"\nmsgstr ""\n')
    write("de.po", existing)
    with pytest.raises(BadRequestError, match=f"{cause}.*--overwrite to replace de.po"):
        translate("m.pot", target="de", output="de.po")
    assert written()["de.po"] == existing and not world.batches
    translate("m.pot", target="de", output="de.po", overwrite=True)
    assert "One german" in written()["de.po"]


@pytest.mark.parametrize("kind", ["markdown", "docx", "SubRip", "xml", "text"])
def test_the_existing_output_of_a_page_that_is_given_by_its_name_stops_the_run_before_any_work(
    translate, world, kind
):
    sample = SAMPLES[kind]
    write("in/0.txt", "One")
    write(f"in/{sample.name}", sample.data)
    write(f"out/{sample.name}", "mine")
    with pytest.raises(BadRequestError, match=f"out/{sample.name}. Pass --overwrite"):
        translate("in/0.txt", f"in/{sample.name}", output="out/")
    assert written("out") == {sample.name: "mine"} and not world.batches
    translate(f"in/{sample.name}", output="out/", overwrite=True)
    assert "german" in sample.read(Path("out", sample.name).read_bytes())


def test_json_that_is_taken_as_text_is_not_merged_but_an_empty_file_is_filled(translate):
    write("a.json", '"One"')
    write("de.json", '"Eins"')
    with pytest.raises(BadRequestError, match="--overwrite"):
        translate("a.json", text_format="text", output="de.json")
    write("de.json", "")
    translate("a.json", text_format="text", output="de.json")
    assert "german" in written()["de.json"]


@pytest.mark.parametrize("edited", ["a.txt", "b.txt"])
def test_what_a_person_saves_during_the_run_stays(translate, monkeypatch, edited):
    stream = command._stream

    def save_and_stream(server, items):
        if items[0].src == "One":
            write(f"out/{edited}", "mine")
        return stream(server, items)

    monkeypatch.setattr(command, "_stream", save_and_stream)
    write("a.txt", "One")
    write("b.txt", "Two")
    with pytest.raises(BadRequestError, match="1 of 2"):
        translate("a.txt", "b.txt", output="out/")
    assert written("out") == {"a.txt": "One german", "b.txt": "Two german", edited: "mine"}


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_failure_leaves_the_old_output_and_nothing_else(translate, capsys, has_hard_link):
    before = {"a.txt": "One\npoison", "b.txt": "One and two", "out": "old"}
    for name, content in before.items():
        write(name, content)
    if has_hard_link:
        os.link("out", "../link")
    with pytest.raises(EngineError):
        translate("a.txt", output="out", overwrite=True)
    assert written() == before

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(BadRequestError, match="Cannot write out: File too large"):
            translate("b.txt", output="out", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert written() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_run_as_root_keeps_the_owner_and_the_mode(translate):
    write("en.json", '{"a": "One", "b": "Two"}')
    write("de.json", '{"a": "Eins"}')
    os.chown("de.json", 1234, 5678)
    Path("de.json").chmod(0o640)
    translate("en.json", target="de", output="de.json")
    status = Path("de.json").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
    assert "Two german" in written()["de.json"]


def test_a_hard_link_still_leads_to_the_output(translate):
    write("en.json", '{"a": "One", "b": "Two"}')
    write("de.json", '{"a": "Eins"}')
    os.link("de.json", "at.json")
    translate("en.json", target="de", output="de.json")
    assert json.loads(written()["at.json"]) == {"a": "Eins", "b": "Two german"}


@pytest.mark.parametrize("mode", ["ab", "wb"], ids=[">>", ">"])
@pytest.mark.parametrize("output", ["/dev/fd/{}", "link"])
def test_a_redirected_stream_is_added_to(translate, mode, output):
    write("a.txt", "One")
    with Path("log").open(mode, buffering=0) as log:
        # `/dev/stdout` is such a link.
        Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before ")
        translate("a.txt", output=output.format(log.fileno()))
        log.write(b" after")
    assert Path("log").read_text() == "before One german after"


def test_a_linked_folder_is_taken_and_a_loop_is_reported(translate, capsys):
    write("in/a.txt", "One")
    write("shared/b.txt", "Two")
    Path("in/sub").symlink_to("../shared")
    Path("shared/back").symlink_to("../in")
    translate("in", output="out/")
    assert written("out") == {"a.txt": "One german", "sub/b.txt": "Two german"}
    assert "in/sub/back links to a folder that holds it" in capsys.readouterr().err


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
        (["a.txt"], {"output": "a.txt/out"}, "Cannot write"),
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


def test_a_model_that_takes_its_text_raw_gets_markdown_only_as_text(fake_server, tmp_path, capsys):
    write(tmp_path / "a.md", "One *two*\n")
    server, files = fake_server({"model": "one"}), [str(tmp_path / "a.md")]
    with pytest.raises(BadRequestError, match="document"):
        translate_files(lambda: server, Arguments(files, Item("")))
    translate_files(lambda: server, Arguments(files, Item(""), "text"))
    assert capsys.readouterr().out == "One *two*\n"


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("a.txt", "b.docx", "keeps its format"),
        ("a.md", "out/{name}.html", "keeps its format"),
        ("a.yml", "de.json", "keeps its format"),
        ("a.md", "{locale}/", "knows only"),
    ],
)
def test_an_output_that_would_not_be_what_it_says_is_refused(translate, name, output, cause):
    write(name, "a: One")
    with pytest.raises(BadRequestError, match=cause):
        translate(name, target="de", output=output)
    assert written().keys() == {name}


def test_an_output_may_have_the_suffix_of_the_format_that_is_asked_for(translate):
    write("a.xml", "<p>One</p>")
    translate("a.xml", target="de", text_format="html", output="a.html")
    assert "One german" in written()["a.html"]


def test_an_output_may_be_in_a_folder_with_braces_in_its_name(translate):
    write("{{app}}/a.txt", "One")
    translate("{{app}}/a.txt", target="de", output="{{app}}/{lang}/")
    assert written()["{{app}}/de/a.txt"] == "One german"
