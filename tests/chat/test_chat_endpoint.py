"""Each server's ways of being busy, slow, dead or short of context."""

import json
import logging
import select
import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from tests.chat.conftest import LOCAL
from tests.support.chat_endpoint import ChatEndpoint, Raw, completion, in_german
from tests.support.stand_in import wait_until
from translator_server.errors import ClientGoneError, DeadlineError
from translator_server.messages import Call, Item
from translator_server.models import chat, chat_endpoint

HOUSE, HAUS = "The house is wonderful.", "Das Haus ist wunderbar."
KEY = "sk-very-secret"


@pytest.fixture
def gate(endpoint):
    """Holds every answer until it is set."""
    gate = threading.Event()
    endpoint.default = lambda prompt: gate.wait(30) and in_german(prompt)
    yield gate
    gate.set()


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Raw(503, "Loading model"), 0),
        (Raw(500), 0),
        (Raw(429, headers={"Retry-After": "0.2"}), 0.2),
        (Raw(429, headers={"Retry-After": "900", "retry-after-ms": "200"}), 0.2),
        (Raw(429, headers={"Retry-After": "soon"}), 0),
        (Raw(200, "{", {"Content-Length": "100"}), 0),
    ],
)
def test_a_busy_endpoint_is_waited_for(serve, endpoint, reply, seconds):
    client = serve(load=True)
    endpoint.script = [reply]
    started = time.monotonic()
    assert client.translate(HOUSE) == (HAUS, [])
    assert time.monotonic() - started >= seconds


@pytest.mark.parametrize(
    "header", [lambda: "600", lambda: formatdate(time.time() + 600, usegmt=True)]
)
def test_a_long_retry_after_is_passed_on_and_kept(serve, endpoint, header):
    client = serve()
    endpoint.script = [Raw(429, headers={"Retry-After": header()})]
    for _ in range(2):
        reply = client.post(HOUSE)
        assert (reply.status_code, "busy" in reply.text) == (503, True)
        assert 500 < int(reply.headers["Retry-After"]) <= 600
    assert len(endpoint.calls) == 1


def test_patience_ends(serve, endpoint, monkeypatch):
    monkeypatch.setattr(chat_endpoint, "PATIENCE_SECONDS", 0.2)
    endpoint.default = Raw(503)
    assert "busy" in serve().post(HOUSE).json["error"]


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (Raw(401, f"Incorrect API key: {KEY}"), "api_key_env"),
        (Raw(404), "model's name"),
        (Raw(500), "HTTP 500"),
        (Raw(200, "<html>"), "no completion"),
        (Raw(307, headers={"Location": "/elsewhere"}), "Redirects"),
    ],
)
def test_a_failure_is_a_clear_error_without_the_key(
    serve, endpoint, monkeypatch, caplog, reply, remedy
):
    caplog.set_level(logging.DEBUG, "translator_server")
    monkeypatch.setenv("LLM_KEY", f"{KEY}\n")
    client = serve(api_key_env="LLM_KEY")
    endpoint.default = reply
    answer = client.post(HOUSE)
    assert (answer.status_code, remedy in answer.text) == (503, True)
    sent = {(call["path"], call["key"]) for call in endpoint.calls}
    assert sent == {("/v1/chat/completions", f"Bearer {KEY}")}
    assert KEY not in answer.text + caplog.text + json.dumps(client.listed())


def test_no_proxy_reads_plain_http(serve, monkeypatch):
    with closing(ChatEndpoint()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert serve().translate(HOUSE) == (HAUS, [])
        assert not proxy.calls


def test_a_refused_parameter_is_dropped_or_renamed_for_good(serve, endpoint):
    refused = ("chat_template_kwargs", "max_tokens", "temperature")
    endpoint.script = [Raw(400, {"error": {"param": name}}) for name in refused]
    client = serve()
    assert client.translate(HOUSE) == client.translate(HOUSE) == (HAUS, [])
    assert len(endpoint.calls) == 5
    assert not endpoint.calls[-1].keys() & set(refused)
    assert endpoint.calls[-1]["max_completion_tokens"] == endpoint.calls[0]["max_tokens"]


def test_a_model_that_must_think_gets_room_for_it(serve, endpoint):
    endpoint.script = [completion("", "length")]
    assert serve().translate(HOUSE) == (HAUS, [])
    assert [call["max_tokens"] > 3000 for call in endpoint.calls] == [False, True]


@pytest.mark.parametrize(
    ("keys", "pages"),
    [
        ({"context_tokens": 600}, {}),
        ({}, {"/props": Raw(200, {"default_generation_settings": {"n_ctx": 600}})}),
        ({"context_tokens": 9000}, {"/v1/models": Raw(200, {"data": [{"max_model_len": 600}]})}),
    ],
)
def test_no_call_is_larger_than_the_context(serve, endpoint, keys, pages):
    endpoint.pages = pages
    client = serve(**keys)
    src = ", ".join(f"the house has {number} rooms" for number in range(100))
    assert client.translate(src, context="A hotel. " * 10) == (in_german(src), [])
    assert all(len(call["text"]) / 2 + call["max_tokens"] < 600 for call in endpoint.calls)
    reply = client.post(HOUSE, context="A hotel. " * 100)
    assert (reply.status_code, "Shorten the context" in reply.text) == (413, True)


def test_a_prompt_that_was_cut_in_silence_is_noticed(serve, endpoint):
    endpoint.default = completion(HAUS, prompt_tokens=512)
    assert serve().translate(HOUSE, context="a " * 600) == (HOUSE, ["untranslated"])


def test_translategemma_gets_a_raw_prompt_from_a_server_that_needs_one(serve, endpoint):
    endpoint.default = HAUS
    endpoint.pages = {"/props": Raw(200, {"default_generation_settings": {"n_ctx": 2048}})}
    assert serve(prompt="translategemma").translate(HOUSE) == (HAUS, [])
    [call] = endpoint.calls
    assert call["path"] == "/v1/completions"
    assert call["prompt"].endswith(f"{HOUSE}<end_of_turn>\n<start_of_turn>model\n")


def test_calls_are_bounded_and_a_line_passes_a_document(serve, endpoint, gate, pool):
    client = serve(LOCAL, concurrency=3)
    clone, _ = client.server.clone_model("llm")
    document = pool.submit(client.translate, f"{HOUSE} " * 30, id="llm")
    wait_until(lambda: len(endpoint.running) == 3)
    line = pool.submit(client.translate, "The car is here.", id=clone)
    assert client.post("Not held up.").status_code == 200
    wait_until(lambda: client.listed()["queued"] == 4)
    gate.set()
    assert document.result() == (f"{HAUS} " * 30, [])
    assert line.result() == ("Das Auto ist hier.", [])
    assert endpoint.most_at_once == 3
    assert not any("car" in prompt for prompt in endpoint.prompts[-10:])


def test_a_client_that_leaves_ends_its_calls(serve, endpoint, gate):
    def check():
        if len(endpoint.running) == 2:
            raise ClientGoneError

    client = serve(concurrency=2)
    with pytest.raises(ClientGoneError):
        client.server.translate([Item(f"{HOUSE} " * 30, 0, "en", "de")], Call(check=check))
    for handler in list(endpoint.running):
        assert select.select([handler.connection], [], [], 30)[0]
        assert handler.connection.recv(1) == b""
    gate.set()
    assert client.translate(HOUSE) == (HAUS, [])
    assert len(endpoint.calls) == 3


def test_an_endpoint_that_hangs_meets_the_timeout(serve, gate):
    with pytest.raises(DeadlineError, match="chat endpoint"):
        serve(load=True).server.translate([Item(HOUSE, 0, "en", "de")], Call(stall_timeout=0.1))


def test_a_dead_endpoint_fails_its_model_until_it_is_back(serve, endpoint, monkeypatch):
    monkeypatch.setattr(chat, "REPROBE_SECONDS", 0)
    client = serve(load=True)
    assert client.listed()["state"] == "ready"
    endpoint.close()
    reply = client.post(HOUSE)
    assert (reply.status_code, "cannot be reached" in reply.text) == (503, True)
    wait_until(lambda: client.http.get("/translator/ready").status_code == 503)
    with closing(ChatEndpoint(endpoint.server_port)):
        wait_until(lambda: client.listed()["state"] == "ready")
        assert client.translate(HOUSE) == (HAUS, [])
