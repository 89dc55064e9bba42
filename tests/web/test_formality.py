"""A formality that is asked for outright is honoured or refused. A hint gets a warning."""

import io
import json

import pytest

from tests.support.protocol_servers import THANKS, events

pytest_plugins = ["tests.support.protocol_servers"]

OURS = {"source": "en", "target": "de"}
DEEPL = {"source_lang": "en", "target_lang": "de"}
ITEMS, STREAM, FILE = (f"/translator/translate{end}" for end in ("", "/stream", "_file"))


def send(client, path, **options):
    if path in (ITEMS, STREAM):
        return client.post(path, json=[{"src": THANKS, **OURS, **options}])
    content = {"text": THANKS, "file": (io.BytesIO(THANKS.encode()), "a.txt")}
    return client.post(path, data=content | (OURS if path == FILE else DEEPL) | options)


@pytest.mark.parametrize("path", [ITEMS, STREAM, FILE, "/v2/translate", "/v2/document"])
@pytest.mark.parametrize("formality", ["more", "LESS"])
def test_more_or_less_is_refused_before_any_work(stand_in, world, path, formality):
    client = stand_in()
    reply = send(client, path, formality=formality)
    assert (reply.status_code, f"prefer_{formality.lower()}" in reply.text) == (400, True)
    assert not world.batches
    assert client.get("/translator/usage").json["characters"] == 0


@pytest.mark.parametrize("hint", [{"formality": "prefer_less"}, {"context": "A shop."}])
def test_a_hint_gets_a_warning_on_our_own_routes(stand_in, hint):
    client = stand_in()
    for result in (
        send(client, ITEMS, **hint).json[0][0],
        events(send(client, STREAM, **hint))[-1],
        json.loads(send(client, FILE, **hint).headers["X-Translation-Warnings"]),
    ):
        assert [warning["code"] for warning in result["warnings"]] == ["option_ignored"]
    assert "warnings" not in send(client, ITEMS, formality="default", context=None).json[0][0]


def test_a_hint_that_a_hook_may_follow_gets_no_warning(fake_client):
    client = fake_client({"model": "one", "preprocess": [f"{__name__}.add_context"]})
    (result,) = client.post(ITEMS, json=[{"src": "basket", "context": "shop"}]).json[0]
    assert (result["tgt"], "warnings" in result) == ("shop basket", False)


def add_context(item, model):
    return item | {"seg": [f"{item['context']} {item['seg'][0]}"]}
