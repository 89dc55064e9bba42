"""The docs' commands, programs, configs and links, as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.servers import translator_server
from tests.support.pdf_files import sentence_as_pdf
from tests.support.stand_in import ROOT
from translator_server.cli import parser
from translator_server.config.load import load_config

PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "available_models/README.md")]
PAGES += sorted(ROOT.glob("docs/*.md"))
PROGRAM = r"(?:python server\.py|(?:^|exec )translator-server)"
# These need root, Docker, a cluster, a catalogue or minutes, or they serve until they are stopped.
NOT_RUN = re.compile(
    r"sudo |docker |pip |make |ray start|gunicorn |export |benchmarks\.|git clone|venv|--languages"
    rf"|{PROGRAM}(?! (check|pull|translate))"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """A command goes on over a backslash or an open quote."""
    for block in blocks(page, "sh"):
        command = ""
        for line in block.replace("\\\n", "").splitlines(keepends=True):
            command += line
            try:
                words = shlex.split(command, comments=True)
            except ValueError:
                continue
            if words:
                yield command.strip()
            command = ""


def cases(find):
    return [pytest.param(page, found, id=page.stem) for page in PAGES for found in find(page)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with translator_server(env={"XDG_DATA_HOME": str(tmp_path_factory.mktemp("data"))}) as running:
        yield running


@pytest.fixture
def run(server, tmp_path):
    """In a folder like a user's checkout, against the test's server."""
    for name in ("server.py", "conf.json"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "available_models").mkdir()
    (tmp_path / "available_models/conf.json").symlink_to(ROOT / "conf.json")
    (tmp_path / "page.html").write_text("<p>Good <b>morning</b>.</p>")
    (tmp_path / "leaflet.pdf").write_bytes(sentence_as_pdf("Good morning."))
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(program, text):
        command = [*program, text.replace("http://127.0.0.1:5000", server.url)]
        ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands(page))], ids=lambda p: p.stem
)
def test_commands(page, run):
    for command in commands(page):
        if not NOT_RUN.search(command):
            run(["bash", "-ec"], command.replace("curl ", "curl --fail-with-body "))
        elif arguments := re.search(rf"{PROGRAM} (.*)", command):
            parser().parse_intermixed_args(shlex.split(arguments[1], comments=True))


def test_the_readme_shows_the_reply_that_its_curl_gets(run):
    curl = next(command for command in commands(PAGES[0]) if command.startswith("curl"))
    shown = json.loads(blocks(PAGES[0], "json")[0])[0][0]
    got = json.loads(run(["bash", "-ec"], curl))[0][0]
    assert got == {**shown, "pred_score": pytest.approx(shown["pred_score"], abs=0.02)}


@pytest.mark.parametrize(("page", "program"), cases(lambda page: blocks(page, "python")))
def test_programs(page, program, run):
    for module in re.findall(r"^(?:import|from) (\w+)", program, re.MULTILINE):
        pytest.importorskip(module)
    assert run([sys.executable, "-c"], program).strip()


def configs(page):
    return [block for block in blocks(page, "json") if '"models"' in block]


@pytest.mark.parametrize(
    ("page", "config"),
    cases(configs)
    + [
        pytest.param(p, p.read_text(), id=p.stem)
        for p in ROOT.glob("available_models/*.example.json")
    ],
)
def test_configs_load_without_a_warning(page, config, tmp_path, caplog):
    (tmp_path / "conf.json").write_text(config)
    assert load_config(tmp_path / "conf.json").models
    assert not caplog.records


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
