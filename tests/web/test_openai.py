from unittest.mock import ANY

import pytest

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY, THANKS, events
from tests.support.stand_in import TINY
from translator_server.errors import EngineError
from translator_server.messages import Piece
from translator_server.web.context import service

pytest_plugins = ["tests.support.protocol_servers"]

COMPLETIONS = "/v1/chat/completions"
GERMAN = f"{HOUSE} german"


def chat(model, content, **options):
    return {"model": model, "messages": [{"role": "user", "content": content}], **options}


@pytest.mark.slow
def test_the_official_client_on_real_weights(keyless, keyed):
    import openai
    import sentencepiece

    def connect(server, key):
        return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)

    with connect(keyless, "unneeded") as client:
        create = client.chat.completions.create
        assert [model.id for model in client.models.list()][:2] == ["t5-small", "1"]
        reply = create(**chat("t5-small:en:fr", HOUSE))
        assert reply.choices[0].message.content == "La maison est merveilleuse."
        chunks = create(**chat("t5-small", f"{HOUSE} {HOUSE}", stream=True))
        assert [chunk.choices[0].delta.content for chunk in chunks] == ["", HAUS, f" {HAUS}", None]
        with pytest.raises(openai.NotFoundError):
            create(**chat("gpt", HOUSE))
    with connect(keyed, KEY) as client:
        reply = client.chat.completions.create(**chat("tiny", APPLES))
        assert reply.choices[0].message.content == AEPFEL
        tokenizer = sentencepiece.SentencePieceProcessor(TINY["tokenizer"]["model"])
        assert reply.usage.prompt_tokens == len(tokenizer.encode(APPLES))
        assert reply.usage.completion_tokens == len(tokenizer.encode(AEPFEL))
    with connect(keyed, "wrong") as client, pytest.raises(openai.AuthenticationError):
        client.models.list()


def test_models(fake_client):
    client = fake_client({"model": "one", "name": "first"}, {"model": "two"})
    listed = client.get("/v1/models").json["data"]
    assert [model["id"] for model in listed] == ["first", "1"]
    assert client.get("/v1/models/first").json == listed[0]
    assert client.get("/v1/models/gpt").json["error"]["code"] == "model_not_found"
    assert client.get("/v1/nowhere").json["error"]["code"] == "not_found"


def test_the_last_user_message_is_translated(stand_in):
    messages = [
        {"role": "system", "content": "You are a translator."},
        {"role": "user", "content": "Good morning."},
        {"role": "assistant", "content": None},
        {"role": "user", "content": [{"type": "text", "text": THANKS}] * 2},
    ]
    body = {"model": "german", "messages": messages, "temperature": 0.7}
    message = {"role": "assistant", "content": f"{THANKS} german\n{THANKS} german", "refusal": None}
    assert stand_in().post(COMPLETIONS, json=body).json == {
        "id": ANY,
        "object": "chat.completion",
        "created": ANY,
        "model": "german",
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 4, "completion_tokens": 6, "total_tokens": 10},
    }


@pytest.mark.parametrize("model", ["0", "a:b:", "a:b::en:de", "a:b::auto:de", "0::de"])
def test_a_name_may_have_colons_and_be_followed_by_a_pair(fake_client, world, model):
    (world.folder / "one").write_text("german")
    client = fake_client({"model": "one", "name": "a:b:", "source": "en", "target": "de"})
    reply = client.post(COMPLETIONS, json=chat(model, HOUSE)).json
    assert (reply["model"], reply["choices"][0]["message"]["content"]) == (model, GERMAN)


@pytest.mark.parametrize(
    ("model", "system", "word"),
    [
        ("german", "Translate to Traditional Chinese.", "traditional"),
        ("german", [{"type": "text", "text": "Reply in Portuguese"}], "brazilian"),
        ("german", "Translate from Arabic into English", "english"),
        ("german", "Translate to German.", "german"),
        ("german", "Translate the following English text.", "german"),
        ("german:en:de", "Translate to Chinese.", "german"),
        ("german", "Translate to Japanese.", None),
    ],
)
def test_a_system_message_names_the_languages(stand_in, model, system, word):
    body = chat(model, HOUSE)
    body["messages"].insert(0, {"role": "system", "content": system})
    reply = stand_in().post(COMPLETIONS, json=body).json
    if word:
        assert reply["choices"][0]["message"]["content"] == f"{HOUSE} {word}"
    else:
        assert reply["error"]["code"] == "unsupported_language"


def test_a_stream_has_a_chunk_for_each_sentence(stand_in):
    client = stand_in()
    body = chat("german", f"{HOUSE} Good morning.\n\nThank you.")
    whole = client.post(COMPLETIONS, json=body).json
    body["stream"] = True
    *chunks, done = events(client.post(COMPLETIONS, json=body))
    choices = [chunk["choices"][0] for chunk in chunks]
    first, *pieces, last = [choice["delta"] for choice in choices]
    assert (first, last, done) == ({"role": "assistant", "content": ""}, {}, "[DONE]")
    assert [choice["finish_reason"] for choice in choices] == [None] * 4 + ["stop"]
    assert "".join(each["content"] for each in pieces) == whole["choices"][0]["message"]["content"]

    body["stream_options"] = {"include_usage": True}
    *chunks, usage, _ = events(client.post(COMPLETIONS, json=body))
    assert [chunk["usage"] for chunk in chunks] == [None] * 5
    assert (usage["choices"], usage["usage"]) == ([], whole["usage"])


@pytest.mark.parametrize(
    ("raised", "code"), [(EngineError("No."), "engine_failed"), (KeyError(HOUSE), "internal_error")]
)
def test_a_stream_ends_with_its_error(fake_client, monkeypatch, raised, code):
    def failing(items, call):
        yield Piece(0, "Start.")
        raise raised

    client = fake_client()
    monkeypatch.setattr(service(client.application).server, "stream", failing)
    found = events(client.post(COMPLETIONS, json=chat("first", HOUSE, stream=True)))
    assert found[-1]["error"]["code"] == code
    assert HOUSE not in str(found)


def test_a_cut_translation_finishes_with_length(fake_client):
    (choice,) = fake_client().post(COMPLETIONS, json=chat("0", "word " * 2000)).json["choices"]
    assert (choice["finish_reason"], choice["warnings"][0]["code"]) == ("length", "truncated")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        (chat("gpt", HOUSE), 404, "model_not_found"),
        (chat("german:en:ja", HOUSE), 400, "unsupported_language"),
        (chat("german", None), 400, "bad_request"),
        (chat("german", [{"type": "image_url"}]), 400, "bad_request"),
        (chat("german", HOUSE, n=2), 400, "bad_request"),
        (chat("broken", HOUSE), 503, "load_failed"),
    ],
)
def test_errors(stand_in, stream, body, status, code):
    reply = stand_in().post(COMPLETIONS, json=body | {"stream": stream})
    kind = "server_error" if status == 503 else "invalid_request_error"
    assert reply.status_code == status
    assert reply.json == {"error": {"message": ANY, "type": kind, "param": None, "code": code}}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong-secret"}])
def test_a_missing_or_wrong_key_gets_401(fake_client, headers):
    client = fake_client(api_keys=[KEY])
    for method, path in [("GET", "/v1/models"), ("POST", COMPLETIONS)]:
        reply = client.open(path, method=method, headers=headers)
        assert (reply.status_code, reply.json["error"]["code"]) == (401, "invalid_api_key")
        assert "secret" not in reply.text
