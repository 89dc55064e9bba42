import json
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from tests.support.chat_endpoint import ChatEndpoint
from translator_server import TranslationServer
from translator_server.models import chat_endpoint
from translator_server.web.app import build_app

# The stand-in engine copies its input, and adds the text of its weights.
LOCAL = {"model": "local", "source": "en", "target": "de"}


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(chat_endpoint, "FIRST_PAUSE_SECONDS", 0.01)
    with closing(ChatEndpoint()) as endpoint:
        yield endpoint


@pytest.fixture
def serve(world, endpoint):
    """Starts a server with the endpoint's model, which takes `keys`, and with `others` after it."""
    prepare = world.prepare
    world.prepare = lambda *arguments: replace(prepare(*arguments), text="document")

    def start(*others, **keys):
        world.write(endpoint.entry(**keys), *others, data_dir=str(world.folder / "data"))
        server = stack.enter_context(closing(TranslationServer(world.backend())))
        server.start(world.config_file)
        return Client(server)

    with ExitStack() as stack:
        yield start


class Client:
    def __init__(self, server):
        self.server = server
        self.http = build_app(server, "/translator").test_client()

    def post(self, src, **fields):
        item = {"src": src, "source": "en", "target": "de"} | fields
        return self.http.post("/translator/translate", data=json.dumps(item))

    def translate(self, src, **fields):
        reply = self.post(src, **fields)
        assert reply.status_code == 200, reply.text
        [[entry]] = reply.json
        return entry["tgt"], [warning["code"] for warning in entry.get("warnings", ())]

    def listed(self):
        return self.http.get("/translator/models").json[0]
