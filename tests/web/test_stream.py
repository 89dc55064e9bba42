import json
import re
from contextlib import closing

import pytest

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY, KEYED_ROOT, events
from tests.support.stand_in import wait_until
from translator_server.errors import EngineError
from translator_server.messages import Piece

pytest_plugins = ["tests.support.protocol_servers"]

STREAM = "/translator/translate/stream"


def metrics(server):
    return server.call("GET", "/translator/metrics").body.decode()


def test_pieces_join_to_the_plain_routes_text(keyless):
    items = [
        {"src": f"  {HOUSE} We have 3 cats.\r\n\r\n- Good morning, {{name}}!\u2028Thank you.\n"},
        {"src": ""},
        {"src": f"<p>{HOUSE} It is <b>very</b> old.</p><p>Thank you.</p>", "format": "html"},
        {"src": f"{APPLES} {APPLES}", "source": "ar", "target": "fr"},
        {"src": "Already English.", "source": "en", "target": "en"},
        {"src": APPLES, "id": "raw"},
        {"src": "Thank you. Good night.", "id": 0, "opt": {"n_best": 2}},
    ]
    reply = keyless.call("POST", STREAM, items)
    assert reply.headers.get_content_type() == "text/event-stream"
    plain = keyless.call("POST", "/translator/translate", items).json[0]
    for index, entry in enumerate(plain):
        own = [event for event in events(reply.body) if event["index"] == index]
        assert "".join(event["tgt"] for event in own) == entry["tgt"]
        assert [event["finished"] for event in own] == [False] * (len(own) - 1) + [True]
    assert sum(event["index"] == 2 for event in events(reply.body)) == 3


def test_the_last_event_has_the_source_and_the_warnings(keyless):
    items = [{"src": HOUSE, "source": "auto"}, {"src": "这是一个非常漂亮的房子。"}]
    detected, warned = events(keyless.call("POST", STREAM, items).body)
    assert (detected["tgt"], detected["source"], detected["target"]) == (HAUS, "en", "de")
    assert 0.5 < detected["confidence"] <= 1 and "warnings" not in detected
    assert [warning["code"] for warning in warned["warnings"]] == ["untranslated"]


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{", 400), ([{"src": 1}], 400), ({"src": "a", "id": 99}, 404), ({"src": "a", "id": 6}, 503)],
)
def test_an_early_error_has_its_status(keyless, body, status):
    reply = keyless.call("POST", STREAM, body)
    assert (reply.status, reply.json["status"]) == (status, "error")


def test_no_items_give_no_events(keyless):
    reply = keyless.call("POST", STREAM, [])
    assert (reply.status, reply.body) == (200, b"")


def test_keys(keyed):
    path = f"{KEYED_ROOT}/translate/stream"
    assert keyed.call("POST", path, {"src": APPLES}).status == 401
    reply = keyed.call("POST", path, {"src": APPLES}, {"X-API-Key": KEY})
    assert events(reply.body)[0]["tgt"] == AEPFEL


def test_an_error_midway_is_an_event(keyless):
    def counted():
        counts = re.findall(f'code="load_failed".*route="{STREAM}"}} (.*)', metrics(keyless))
        return sum(map(float, counts))

    before = counted()
    reply = keyless.call("POST", STREAM, [{"src": HOUSE, "id": 0}, {"src": HOUSE, "id": 6}])
    first, error = events(reply.body)
    assert (reply.status, first["tgt"]) == (200, HAUS)
    assert (error["status"], error["code"]) == ("error", "load_failed")
    wait_until(lambda: counted() == before + 1)


@pytest.mark.parametrize(
    ("raised", "code"), [(EngineError("No."), "engine_failed"), (KeyError(HOUSE), "internal_error")]
)
def test_a_chat_stream_ends_with_its_error(fake_client, monkeypatch, raised, code):
    def failing(items, call):
        yield Piece(0, "Start.")
        raise raised

    client = fake_client()
    monkeypatch.setattr(
        client.application.extensions["translator_server"].server, "stream", failing
    )
    body = {"model": "first", "stream": True, "messages": [{"role": "user", "content": HOUSE}]}
    with client.post("/v1/chat/completions", json=body) as reply:
        assert events(reply.data)[-1]["error"]["code"] == code
        assert HOUSE not in reply.text


def test_the_start_comes_first_and_leaving_cancels_the_rest(keyless):
    def model():
        return keyless.call("GET", "/translator/models").json[0]

    before = model()["translated"]
    text = " ".join(f"The house has {number} windows." for number in range(2, 5002))
    with closing(keyless.connect()) as connection:
        connection.request("POST", STREAM, json.dumps({"src": text}))
        with connection.getresponse() as response:
            assert b"Das Haus" in response.readline()
            assert model()["queued"] > 0
    wait_until(lambda: "active_requests 0.0" in metrics(keyless) and not model()["queued"])
    assert model()["translated"] - before < 2500
    wait_until(lambda: f'code="client_gone",model="t5-small",route="{STREAM}"' in metrics(keyless))
