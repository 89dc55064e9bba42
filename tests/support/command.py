"""Runs the `translate` command in a folder of its own, on stand-in models that add a word."""

from pathlib import Path

import pytest

from translator_server.files.command.job import Arguments
from translator_server.files.command.run import translate_files
from translator_server.messages import Item

PAIRS = [("en", "de", "german"), ("en", "fr", "french"), ("es", "de", "spanish")]


@pytest.fixture
def translate(fake_server, world, tmp_path, monkeypatch):
    """`translate.opened` counts the runs that needed the server."""
    models = []
    for source, target, word in PAIRS:
        (world.folder / word).write_text(word)
        models.append({"model": word, "text": "document", "source": source, "target": target})
    server = fake_server(*models)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def open_server():
        run.opened += 1
        return server

    def run(*files, source=None, target=None, text_format=None, output=None, **flags):
        options = Item("", source=source, target=target)
        translate_files(open_server, Arguments(files, options, text_format, output, **flags))

    run.opened = 0
    return run


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def written(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    write(name, text.replace(old, new))
