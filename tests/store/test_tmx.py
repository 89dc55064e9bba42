"""TMX files as tools write them, damaged ones, and the way back out."""

import json

import pytest

from tests.pipeline.test_memory import CODED, tmx
from tests.support.mirror import TOYS
from tests.support.stand_in import ROOT
from translator_server import cli
from translator_server.errors import UnsupportedFileError
from translator_server.store.memories.file import MemoryFile
from translator_server.store.memories.tmx import plain_text, read_tmx

KIT = ROOT.parent / "shared/data/new-kinds/tmx"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.tmx").write_bytes(data.encode() if isinstance(data, str) else data)
        units = read_tmx(tmp_path / "a.tmx", "a.tmx")
        return [[(each.language, plain_text(each.xml)) for each in unit] for unit in units]

    return read


@pytest.mark.parametrize(
    ("declared", "encoding", "word"),
    [
        ("UTF-8", "utf-8-sig", "é"),
        ("UTF-16", "utf-16", "é"),
        ("UTF-16", "utf-16-be", "é"),
        ("UTF-32", "utf-32", "é"),
        ("UTF-16", "utf-8", "é"),
        ("ISO-8859-1", "utf-8", "é"),
        ("ISO-8859-1", "cp1252", "é’"),
        ("Shift_JIS", "shift_jis", "猫"),
    ],
)
def test_encodings(read, declared, encoding, word):
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n' + tmx({"Cat": word})
    assert read(text.encode(encoding)) == [[("en", "Cat"), ("fr", word)]]


def test_which_text_is_the_source(read):
    en, fr = '<tuv lang="EN_us"><seg>Yes</seg></tuv>', '<tuv xml:lang="fr"><seg>Oui</seg></tuv>'
    units = f'<tu>{fr}{en}</tu><tu srclang="fr">{en}{fr}</tu><tu srclang="de">{en}{fr}</tu>'
    text = f'<tmx><header srclang="en"/><body>{units}<note>Hi</note><tu>{en}</tu></body></tmx>'
    pair = [("en-us", "Yes"), ("fr", "Oui")]
    assert read(text) == [pair, pair[::-1], [], []]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tmx({"a": "b", "c": "R&D"}), "line 3: not well-formed"),
        (tmx({"a": "b", "c": "é"}).encode("cp1252"), "line 3: not well-formed"),
        (tmx({"a": "b"})[:-6], "line 3: no element found"),
        ('<!DOCTYPE tmx [\n<!ENTITY a "b">]>' + tmx({"a": "&a;"}), "line 2: it has the entity"),
        ('<!DOCTYPE tmx [<!ENTITY a SYSTEM "a.tmx">]>' + tmx({"a": "&a;"}), "entity 'a'"),
        ('<!DOCTYPE tmx SYSTEM "tmx14.dtd">' + tmx({"a": "&nbsp;"}), "line 2: it has the entity"),
        ("<xliff/>", "its root is not <tmx>"),
        (tmx({"a": "<hi>" * 99 + "</hi>" * 99}), "nest too deeply"),
        (tmx({"a": "b" * 5_000_000}), "no unit ends within"),
        (b'<?xml version="1.0" encoding="klingon"?>\xff', "unknown encoding"),
    ],
    ids=range(10),
)
def test_damage_is_named(read, text, message):
    with pytest.raises(UnsupportedFileError, match=message):
        read(text)


def filled(folder, name, data):
    (folder / f"{name}.tmx").write_bytes(data)
    memory = MemoryFile(folder / f"{name}.sqlite3")
    assert memory.fill(folder / f"{name}.tmx", name) == 0
    return memory


def check_round_trip(folder, data):
    first = filled(folder, "first", data)
    exported = "".join(first.as_tmx())
    second = filled(folder, "second", exported.encode())
    assert (second.summary(), second.page(0, 100)) == (first.summary(), first.page(0, 100))
    assert "".join(second.as_tmx()) == exported
    return first


@pytest.mark.parametrize("source", ["en", "*all*"])
def test_an_export_imports_as_it_was(tmp_path, source):
    text = tmx(CODED | {" a&#13;\n&lt;b> ": "&amp;"}).replace('srclang="en"', f'srclang="{source}"')
    memory = check_round_trip(tmp_path, text.encode())
    assert bool(memory.nearest("Le chat noir dort.", "fr", "en")) == (source == "*all*")


@pytest.mark.skipif(not KIT.exists(), reason="needs the TMX compliance kit in ../shared/data")
@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("1A", 2, "Second segment avec [  \t\t]"),
        ("1B", 1, "Texte du segment"),
        ("1F", 3, "“=U+201C, –=U+2013, ¤=U+00A4"),
        ("1I", 1, "Japanese segment with [\u3000\u3000]"),
        ("1J_many", 3, "[not to import] Third entry in US English"),
        ("1L", 1, "Text of the segment."),
        ("2A", 7, "Du texte avec une portion délimitée."),
        ("2B", 7, "Du text avec une portion délimitée."),
    ],
)
def test_the_compliance_kit(tmp_path, name, count, last):
    units = check_round_trip(tmp_path, (KIT / f"ImportTest{name}.tmx").read_bytes()).page(0, 100)
    assert (len(units), plain_text(units[count][-1].xml)) == (count, last)


def test_the_command_takes_a_tmx(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "configure_logging", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    model = {"model": str(TOYS / "en-de")}
    (tmp_path / "conf.json").write_text(json.dumps({"models": [model]}))
    (tmp_path / "a.tmx").write_text(tmx({"Hello.": "Moin."}, target="de"))
    (tmp_path / "a.md").write_text("# Hello.\n")
    cli.main(["translate", "a.md", "--memory", "a.tmx"])
    assert capsys.readouterr().out == "# Moin.\n"
    with pytest.raises(SystemExit, match=r"b\.tmx cannot be read"):
        cli.main(["translate", "a.md", "--memory", "b.tmx"])
