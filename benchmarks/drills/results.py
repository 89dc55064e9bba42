"""Inputs that are easy to answer wrongly, sent to the real server once and as ten copies."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks.drills.watch import SCALES, T5, TRANSLATE, Drill, Outcome
from benchmarks.servers import ROOT, Reply, translator_server

KEY = "schlüssel"
CONFIG = {
    "models": [T5, {**T5, "target": "fr", "glossary": {"house": "cabane"}}],
    "api_keys": [KEY],
}


def _entries(reply: Reply) -> list[dict[str, Any]]:
    return list(reply.json[0]) if reply.status == 200 else []


def _each(is_right: Callable[[dict[str, Any]], bool]) -> Callable[[Reply], bool]:
    return lambda reply: reply.status == 200 and all(map(is_right, _entries(reply)))


def _codes(entry: dict[str, Any]) -> list[str]:
    return [warning["code"] for warning in entry.get("warnings", ())]


def _is_well_formed(entry: dict[str, Any]) -> bool:
    try:
        ElementTree.fromstring(f"<a>{entry['tgt']}</a>")
    except ElementTree.ParseError:
        return False
    return True


def _auto(*texts: str, target: str = "de") -> list[dict[str, str]]:
    return [{"src": text, "source": "auto", "target": target} for text in texts]


def _xml(term: str) -> list[dict[str, Any]]:
    return [{"src": "nine apples>", "format": "xml", "glossary": {"apples": term}}]


# Each has the items of a request, and a test of its reply.
CASES: dict[str, tuple[list[Any], Callable[[Reply], bool]]] = {
    "a pair goes to the model whose default it is": (
        [{"src": "The house is red.", "target": "fr"}],
        _each(lambda entry: "cabane" in entry["tgt"]),
    ),
    "a stray item comes back as it is": (
        _auto("The house is red.", "Русский"),
        _each(lambda entry: ("language_uncertain" in _codes(entry)) == (entry["tgt"] == "Русский")),
    ),
    "only stray items are refused": (_auto("Русский язык"), lambda reply: reply.status == 400),
    **{
        f"'{text}' is English": (
            _auto(text),
            _each(lambda entry: "language_uncertain" not in _codes(entry)),
        )
        for text in ("Maximum volume", "Edit", "Via email")
    },
    "a missing target is named": (
        _auto("Hello", target="ja"),
        lambda reply: b"No model translates into 'ja'" in reply.body,
    ),
    "a term cannot close a CDATA section": (_xml("]]"), _each(_is_well_formed)),
    "a term cannot put a control character into XML": (
        _xml("a\x01b"),
        lambda reply: reply.status == 400 or _each(_is_well_formed)(reply),
    ),
    "replace_unk copies no word of the prompt": (
        [{"src": "I like ~ and ^ and \\ a lot.", "opt": {"replace_unk": True}}],
        _each(lambda entry: not {"translate", "English", "German"} & set(entry["tgt"].split())),
    ),
}


def _command(*arguments: str | Path) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, ROOT / "server.py", *arguments, "-c", ROOT / "conf.json"]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def replies(lines: Sequence[str]) -> Iterator[Outcome]:
    # The header's bytes are the key in UTF-8, as curl sends it.
    with_key = {"X-API-Key": KEY.encode().decode("latin-1")}
    with translator_server(CONFIG) as server:
        for name, (items, is_right) in CASES.items():
            outcome = Outcome(name)
            for scale in SCALES:
                reply = server.call("POST", TRANSLATE, items * scale, with_key)
                outcome.require(is_right(reply), f"x{scale}: {reply.body[:200]!r}")
            yield outcome


def commands(lines: Sequence[str]) -> Iterator[Outcome]:
    printed = _command("check").stdout
    yield Outcome("check counts the models").require("1 model" in printed, printed)
    files = {
        "zero.txt": (b"one two three\0", "drei"),
        "declared.html": (
            '<meta charset="ISO-2022-JP"><p>Hi 日本</p>'.encode("iso2022_jp"),
            "日本",
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (content, word) in files.items():
            Path(folder, name).write_bytes(content)
            ended = _command("translate", Path(folder, name))
            is_refused = ended.returncode != 0 and "Traceback" not in ended.stderr
            outcome = Outcome(f"{name} is {'refused' if is_refused else 'read'}")
            yield outcome.require(is_refused or word in ended.stdout, ended.stdout + ended.stderr)


DRILLS: dict[str, Drill] = {drill.__name__: drill for drill in (replies, commands)}
