import openai
import pytest
import sentencepiece

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY
from tests.support.stand_in import TINY

pytest_plugins = ["tests.support.protocol_servers"]


def connect(server, key="unneeded"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def client(keyless):
    with connect(keyless) as opened:
        yield opened


def complete(client, model, content, **options):
    messages = [{"role": "user", "content": content}]
    return client.chat.completions.create(model=model, messages=messages, **options)


def test_models(client):
    assert [model.id for model in client.models.list()][:3] == ["t5-small", "from:arabic:", "2"]
    assert client.models.retrieve("t5-small").id == "t5-small"


def test_the_last_user_message_is_translated(client):
    messages = [
        {"role": "system", "content": "You are a translator."},
        {"role": "user", "content": "Good morning."},
        {"role": "assistant", "content": None},
        {"role": "user", "content": [{"type": "text", "text": HOUSE}] * 2},
    ]
    reply = client.chat.completions.create(model="t5-small", messages=messages, temperature=0.7)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == (f"{HAUS}\n{HAUS}", "stop")


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("0", HOUSE, HAUS),
        ("t5-small:en:fr", HOUSE, "La maison est merveilleuse."),
        ("t5-small:auto:de", HOUSE, HAUS),
        ("from:arabic:", APPLES, AEPFEL),
        ("from:arabic::ar:en", APPLES, AEPFEL),
    ],
)
def test_model_names(client, model, text, expected):
    reply = complete(client, model, text)
    assert (reply.model, reply.choices[0].message.content) == (model, expected)


def test_token_counts_are_the_tokenizers(client):
    tokenizer = sentencepiece.SentencePieceProcessor(TINY["tokenizer"]["model"])
    read, written = (2 * len(tokenizer.encode(text)) for text in (APPLES, AEPFEL))
    usage = complete(client, "2", f"{APPLES} {APPLES}").usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (read, written)
    assert usage.total_tokens == read + written


def test_a_stream_equals_the_whole_reply(client):
    text = f"{HOUSE} Good morning.\n\nThank you."
    whole = complete(client, "t5-small", text)
    *chunks, last = complete(
        client, "t5-small", text, stream=True, stream_options={"include_usage": True}
    )
    pieces = [chunk.choices[0].delta.content for chunk in chunks]
    assert "".join(filter(None, pieces)) == whole.choices[0].message.content
    assert len(list(filter(None, pieces))) == 3
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert (last.choices, last.usage) == ([], whole.usage)
    assert all(chunk.choices for chunk in complete(client, "t5-small", HOUSE, stream=True))


def test_a_cut_translation_finishes_with_length(client):
    choice = complete(client, "raw", f"{APPLES} " * 400).choices[0]
    assert (choice.finish_reason, choice.warnings[0]["code"]) == ("length", "truncated")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "content", "options", "kind", "code"),
    [
        ("gpt", HOUSE, {}, openai.NotFoundError, "model_not_found"),
        ("t5-small:en:ja", HOUSE, {}, openai.BadRequestError, "unsupported_language"),
        ("t5-small", None, {}, openai.BadRequestError, "bad_request"),
        ("t5-small", [{"type": "image_url"}], {}, openai.BadRequestError, "bad_request"),
        ("t5-small", HOUSE, {"n": 2}, openai.BadRequestError, "bad_request"),
        ("<b>broken</b>", HOUSE, {}, openai.InternalServerError, "load_failed"),
    ],
)
def test_errors(client, stream, model, content, options, kind, code):
    with pytest.raises(kind) as caught:
        complete(client, model, content, stream=stream, **options)
    assert caught.value.code == code


def test_keys(keyed):
    with connect(keyed, KEY) as client:
        assert complete(client, "tiny", APPLES).choices[0].message.content == AEPFEL
    with connect(keyed, "wrong-secret") as client:
        for call in (client.models.list, lambda: complete(client, "tiny", APPLES)):
            with pytest.raises(openai.AuthenticationError) as caught:
                call()
            assert caught.value.code == "invalid_api_key" and "secret" not in str(caught.value)
