import json
from contextlib import ExitStack, closing

import pytest

from tests.support.mirror import Mirror
from translator_server import TranslationServer, cli
from translator_server.catalogue import downloads, lists
from translator_server.loading import conversion, retries
from translator_server.loading.child import isolated


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    def convert(function, *args):
        """A child is slow to start. But the hub's client reads its address only at its import."""
        return isolated(function, *args) if running.hub else function(*args)

    monkeypatch.setattr(retries, "PAUSES", (0, 0))
    monkeypatch.setattr(conversion, "isolated", convert)
    for module in (downloads, lists):
        monkeypatch.setattr(module, "isolated", lambda function, *args: function(*args))
    with Mirror() as running:
        for name, value in running.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def configure(mirror, tmp_path):
    """Writes a config whose catalogue is the mirror."""

    def write(languages=None, *sources, **keys):
        config = {"languages": languages, "catalogue": mirror.settings(*sources), **keys}
        (tmp_path / "conf.json").write_text(json.dumps(config))
        return tmp_path / "conf.json"

    return write


@pytest.fixture
def start(configure):
    with ExitStack() as servers:

        def start_server(*arguments, **keys):
            server = servers.enter_context(closing(TranslationServer()))
            server.start(configure(*arguments, **keys))
            return server

        yield start_server


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs a command on the config that was last written, and returns what it printed."""
    monkeypatch.setattr(cli, "configure_logging", lambda *_: None)

    def run(*words):
        cli.main([*words, "-c", str(tmp_path / "conf.json")])
        return capsys.readouterr().out

    return run
