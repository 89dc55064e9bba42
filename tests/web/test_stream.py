"""`/translate/stream`, and the server-sent events that it shares with other protocols."""

import json
import re
from contextlib import closing

import pytest

from tests.support.protocol_servers import HOUSE, KEY, THANKS, events
from tests.support.stand_in import wait_until

pytest_plugins = ["tests.support.protocol_servers"]

STREAM = "/translator/translate/stream"
GERMAN = f"{HOUSE} german"


@pytest.mark.slow
def test_on_real_weights_the_start_comes_first_and_leaving_cancels_the_rest(keyless):
    def model():
        return keyless.call("GET", "/translator/models").json[0]

    def metrics():
        return keyless.call("GET", "/translator/metrics").body.decode()

    before = model()["translated"]
    text = " ".join(f"The house has {number} windows." for number in range(2, 5002))
    with closing(keyless.connect()) as connection:
        connection.request("POST", STREAM, json.dumps({"src": text}))
        with connection.getresponse() as response:
            assert b"Das Haus" in response.readline()
            assert model()["translated"] - before < 2500
    wait_until(lambda: "active_requests 0.0" in metrics() and not model()["queued"])
    assert model()["translated"] - before < 2500
    wait_until(lambda: f'code="client_gone",model="t5-small",route="{STREAM}"' in metrics())


def test_pieces_join_to_the_plain_routes_text(stand_in):
    client = stand_in()
    items = [
        {"src": f"  {HOUSE} We have 3 cats.\r\n\r\n- Good morning, {{name}}!\u2028Thank you.\n"},
        {"src": ""},
        {"src": f"<p>{HOUSE} It is <b>very</b> old.</p><p>Thank you.</p>", "format": "html"},
        {"src": f"{HOUSE} {HOUSE}", "source": "ar", "target": "de"},
        {"src": "Already English.", "source": "en", "target": "en"},
        {"src": HOUSE, "id": "raw"},
        {"src": "Thank you. Good night.", "id": 0, "opt": {"n_best": 2}},
    ]
    streamed = events(client.post(STREAM, json=items))
    plain = client.post("/translator/translate", json=items).json[0]
    for index, entry in enumerate(plain):
        own = [event for event in streamed if event["index"] == index]
        assert "".join(event["tgt"] for event in own) == entry["tgt"]
        assert [event["finished"] for event in own] == [False] * (len(own) - 1) + [True]
    assert len([event for event in streamed if event["index"] == 2]) == 3


def test_the_last_event_has_the_source_and_the_warnings(stand_in):
    items = [{"src": THANKS, "source": "auto"}, {"src": "word " * 2000, "id": "raw"}]
    detected, warned = events(stand_in().post(STREAM, json=items))
    assert detected["tgt"] == f"{THANKS} german"
    assert (detected["source"], detected["target"]) == ("en", "de")
    assert 0.5 < detected["confidence"] <= 1 and "warnings" not in detected
    assert {warning["code"] for warning in warned["warnings"]} == {"truncated"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("{", 400),
        ('[{"src": 1}]', 400),
        ('{"src": "a", "id": 99}', 404),
        ('{"src": "a", "id": "broken"}', 503),
    ],
)
def test_an_early_error_has_its_status(stand_in, body, status):
    reply = stand_in().post(STREAM, data=body)
    assert (reply.status_code, reply.json["status"]) == (status, "error")


def test_no_items_give_no_events(fake_client):
    assert events(fake_client().post(STREAM, json=[])) == []


def test_keys(stand_in):
    client = stand_in(api_keys=[KEY])
    assert client.post(STREAM, json={"src": HOUSE}).status_code == 401
    reply = client.post(STREAM, json={"src": HOUSE}, headers={"X-API-Key": KEY})
    assert events(reply)[0]["tgt"] == GERMAN


def test_an_error_midway_is_an_event_and_is_counted(stand_in):
    def counted():
        metrics = client.get("/translator/metrics").text
        series = f'errors_total{{code="engine_failed",model="raw",route="{STREAM}"}} (.*)'
        return sum(map(float, re.findall(series, metrics)))

    client = stand_in()
    before = counted()
    items = [{"src": HOUSE, "id": 0}, {"src": "poison", "id": "raw"}]
    first, error = events(client.post(STREAM, json=items))
    assert first["tgt"] == GERMAN
    assert (error["status"], error["code"]) == ("error", "engine_failed")
    assert counted() == before + 1


def test_a_stream_holds_its_slot_until_it_is_closed(stand_in):
    client = stand_in(limits={"max_concurrent_requests": 1})
    with client.post(STREAM, json={"src": f"{HOUSE} Thank you."}):
        assert client.post(STREAM, json={"src": HOUSE}).status_code == 429
    assert events(client.post(STREAM, json={"src": HOUSE}))[0]["tgt"] == GERMAN
