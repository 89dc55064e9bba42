from contextlib import closing

import deepl
import pytest

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY, send
from tests.support.stand_in import wait_until

pytest_plugins = ["tests.support.protocol_servers"]

AUTH = {"Authorization": f"DeepL-Auth-Key {KEY}"}


@pytest.fixture
def client(keyless):
    with closing(deepl.DeepLClient("unneeded", server_url=keyless.url)) as opened:
        yield opened


def test_the_official_client(client):
    before = client.get_usage().character.count
    result = client.translate_text(HOUSE, target_lang="DE", formality="more", context="A tour.")
    assert (result.text, result.detected_source_lang) == (HAUS, "EN")
    assert result.billed_characters == len(HOUSE) == client.get_usage().character.count - before
    assert not client.get_usage().any_limit_reached
    assert client.get_glossary_languages() == []
    several = client.translate_text([HOUSE, " "], source_lang="en", target_lang="de")
    assert [each.text for each in several] == [HAUS, " "]
    with pytest.raises(deepl.DeepLException, match=r"Bad request.*en -> de"):
        client.translate_text(HOUSE, target_lang="JA")
    with pytest.raises(deepl.GlossaryNotFoundException, match="no such route"):
        client.list_glossaries()


def test_listed_languages_translate(client):
    assert [each.code for each in client.get_source_languages()] == ["AR", "EN"]
    targets = [each.code for each in client.get_target_languages()]
    assert " ".join(targets) == "AR DE EN EN-GB EN-US FR PT-BR RO ZH ZH-HANS ZH-HANT"
    for target in set(targets) - {"EN"}:
        assert client.translate_text("Yes.", source_lang="AR", target_lang=target).text


def test_the_official_client_with_keys(keyed):
    with closing(deepl.DeepLClient(KEY, server_url=keyed.url)) as client:
        assert client.translate_text(APPLES, target_lang="DE").text == AEPFEL
        assert [each.code for each in client.get_source_languages()] == ["DE", "EN"]
    with closing(deepl.DeepLClient("wrong-secret", server_url=keyed.url)) as client:
        for call in (client.get_usage, lambda: client.translate_text(APPLES, target_lang="DE")):
            with pytest.raises(deepl.AuthorizationException) as caught:
                call()
            assert "secret" not in str(caught.value)
    reply = keyed.call("GET", "/v2/languages")
    assert reply.status == 403 and "DeepL-Auth-Key" in reply.json["message"]


def test_tags_take_effect(client):
    def german(text, **options):
        return client.translate_text(text, source_lang="EN", target_lang="DE", **options).text

    xml = f"<a>{HOUSE}</a><keep>{HOUSE}</keep><also>{HOUSE}</also>"
    assert german(xml, tag_handling="xml") == xml.replace(HOUSE, HAUS)
    assert german(xml, tag_handling="xml", ignore_tags="keep,also") == xml.replace(HOUSE, HAUS, 1)
    assert german("<p>The house\nis wonderful.</p>", tag_handling="html") == f"<p>{HAUS}</p>"


@pytest.mark.parametrize(
    ("split", "sentences"), [(None, 3), ("1", 3), (True, 3), ("nonewlines", 2), ("0", 1), (0, 1)]
)
def test_split_sentences_takes_effect(keyless, split, sentences):
    def translated():
        return keyless.call("GET", "/translator/models").json[0]["translated"]

    before, text = translated(), f"Good morning\nPeter is here. {HOUSE}"
    body = {"text": [text], "source_lang": "EN", "target_lang": "DE", "split_sentences": split}
    assert keyless.call("POST", "/v2/translate", body).status == 200
    assert translated() - before == sentences


def test_weblates_look_ups(keyed):
    def get(path):
        return keyed.call("GET", path, None, AUTH).json

    assert {"language": "EN", "name": "English"} in get("/v2/languages?type=source")
    german = {"language": "DE", "name": "German", "supports_formality": False}
    assert german in get("/v2/languages?type=target")
    assert get("/v2/glossary-language-pairs") == {"supported_languages": []}
    listed = get("/v3/languages?resource=translate_text")
    assert [each["lang"] for each in listed if each["usable_as_source"]] == ["de", "en"]
    assert "de" in [each["lang"] for each in listed if each["usable_as_target"]]
    assert get("/v3/languages?resource=glossary") == []


def test_weblate(keyless):
    body = {
        "text": ['You have <x id="7"></x> new messages.', HOUSE],
        "source_lang": "EN",
        "target_lang": "DE",
        "formality": "default",
        "tag_handling": "xml",
        "ignore_tags": ["x"],
        "context": "A mail program.",
        "glossary_id": "none",
        "model_type": "prefer_quality_optimized",
    }
    found = keyless.call("POST", "/v2/translate", body, AUTH).json["translations"]
    assert [each["text"] for each in found] == ['Sie haben <x id="7"></x> neue Nachrichten.', HAUS]


@pytest.mark.parametrize(
    ("method", "encoding", "fields", "headers"),
    [
        pytest.param("POST", "form", {"source_lang": "en", "formality": ""}, AUTH, id="Subtitle"),
        pytest.param("POST", "form", {"tag_handling": "html"}, AUTH, id="Mastodon"),
        pytest.param("POST", "json", {"text": [APPLES]}, AUTH, id="Trados"),
        pytest.param("POST", "form", {}, AUTH, id="TWP"),
        pytest.param("GET", "query", {"auth_key": KEY}, {}, id="deep-translator"),
    ],
)
def test_other_clients(keyed, method, encoding, fields, headers):
    fields = {"text": APPLES, "target_lang": "de"} | fields
    (found,) = send(keyed, encoding, "/v2/translate", fields, headers, method).json["translations"]
    assert (found["text"], found["detected_source_language"]) == (AEPFEL, "EN")


def test_trados_passes_its_key_as_a_field(keyed):
    assert keyed.call("GET", f"/v2/usage?auth_key={KEY}").json["character_limit"] > 0
    reply = send(keyed, "form", "/v2/languages", {"auth_key": KEY, "type": "target"})
    assert "EN-US" in [each["language"] for each in reply.json]
    assert KEY not in keyed.log.read_text()


@pytest.mark.parametrize(
    "wrong", [{"text": 1}, {"target_lang": None}, {"tag_handling": "md"}, {"split_sentences": 2}]
)
def test_bad_requests_name_the_field(keyless, wrong):
    reply = keyless.call("POST", "/v2/translate", {"text": ["a"], "target_lang": "DE"} | wrong)
    assert reply.status == 400 and reply.json["message"].startswith(*wrong)


def test_a_request_waits_for_a_load(fake_client, world, pool):
    """After one 503, Weblate leaves a service alone for half an hour."""
    client = fake_client({"model": "one", "source": "en", "target": "de"})
    world.loading.clear()
    body = {"text": ["Hello"], "source_lang": "EN", "target_lang": "DE"}
    waiting = pool.submit(client.post, "/v2/translate", json=body)
    wait_until(lambda: client.get("/translator/models").json[0]["state"] == "loading")
    assert client.get("/v2/languages").status_code == 200
    world.loading.set()
    assert waiting.result(30).json["translations"][0]["text"] == "Hello"
