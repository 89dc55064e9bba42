import logging
from contextlib import closing

import pytest

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY, THANKS, send
from tests.support.stand_in import wait_until

pytest_plugins = ["tests.support.protocol_servers"]

AUTH = {"Authorization": f"DeepL-Auth-Key {KEY}"}
GERMAN = f"{HOUSE} german"


def translate(client, text, **options):
    body = {"text": text, "source_lang": "EN", "target_lang": "DE"} | options
    reply = client.post("/v2/translate", json=body)
    assert reply.status_code == 200, reply.text
    return [each["text"] for each in reply.json["translations"]]


@pytest.mark.slow
def test_the_official_client_on_real_weights(keyless, keyed):
    import deepl

    with closing(deepl.DeepLClient("unneeded", server_url=keyless.url)) as client:
        before = client.get_usage().character.count
        result = client.translate_text(
            HOUSE, target_lang="DE", formality="prefer_more", context="A tour."
        )
        assert (result.text, result.detected_source_lang) == (HAUS, "EN")
        assert result.billed_characters == len(HOUSE) == client.get_usage().character.count - before
        assert not client.get_usage().any_limit_reached
        # This is how Weblate sends a placeholder.
        result = client.translate_text(
            'You have <x id="7"></x> new messages.',
            target_lang="DE",
            tag_handling="xml",
            ignore_tags=["x"],
        )
        assert result.text == 'Sie haben <x id="7"></x> neue Nachrichten.'
        with pytest.raises(deepl.DeepLException, match=r"Bad request.*en -> de"):
            client.translate_text(HOUSE, target_lang="JA")
    with closing(deepl.DeepLClient(KEY, server_url=keyed.url)) as client:
        assert client.translate_text(APPLES, target_lang="DE").text == AEPFEL
        assert [each.code for each in client.get_source_languages()] == ["DE", "EN"]
        assert "EN-US" in [each.code for each in client.get_target_languages()]
    with (
        closing(deepl.DeepLClient("wrong", server_url=keyed.url)) as client,
        pytest.raises(deepl.AuthorizationException),
    ):
        client.translate_text(APPLES, target_lang="DE")


def test_a_reply_has_an_entry_for_each_text_and_counts_as_usage(stand_in):
    client = stand_in()
    before = client.get("/v2/usage").json["character_count"]
    body = {"text": [THANKS, " "], "source_lang": "en", "target_lang": "de"}
    assert client.post("/v2/translate", json=body).json == {
        "translations": [
            {"text": f"{THANKS} german", "detected_source_language": "EN", "billed_characters": 10},
            {"text": " ", "detected_source_language": "EN", "billed_characters": 1},
        ]
    }
    assert client.get("/v2/usage").json["character_count"] == before + 11


def test_listed_languages_translate(stand_in):
    client = stand_in()
    assert [each["language"] for each in client.get("/v2/languages").json] == ["AR", "EN"]
    targets = [each["language"] for each in client.get("/v2/languages?type=target").json]
    assert {
        code: translate(client, "Yes", source_lang="AR", target_lang=code) for code in targets
    } == {
        "DE": ["Yes english german"],
        "EN": ["Yes english"],
        "EN-GB": ["Yes english"],
        "EN-US": ["Yes english"],
        "PT-BR": ["Yes english brazilian"],
        "ZH": ["Yes english simplified"],
        "ZH-HANS": ["Yes english simplified"],
        "ZH-HANT": ["Yes english traditional"],
    }


@pytest.mark.parametrize("path", ["/v2/usage", "/v2/languages", "/v2/translate"])
def test_a_missing_or_wrong_key_gets_403(stand_in, path):
    client = stand_in(api_keys=[KEY])
    missing = client.post(path)
    assert missing.status_code == 403 and "DeepL-Auth-Key" in missing.json["message"]
    wrong = client.post(path, headers={"Authorization": "DeepL-Auth-Key wrong-secret"})
    assert (wrong.status_code, wrong.json["code"]) == (403, "forbidden")
    assert "secret" not in wrong.text


def test_tags_take_effect(stand_in):
    client = stand_in()
    xml = f"<a>{HOUSE}</a><keep>{HOUSE}</keep><also>{HOUSE}</also>"
    assert translate(client, xml, tag_handling="xml") == [xml.replace(HOUSE, GERMAN)]
    for tags in ("keep,also", ["keep", "also"]):
        found = translate(client, xml, tag_handling="xml", ignore_tags=tags)
        assert found == [xml.replace(HOUSE, GERMAN, 1)]
    found = translate(client, "<p>The house\nis wonderful.</p>", tag_handling="html")
    assert found == [f"<p>{GERMAN}</p>"]


@pytest.mark.parametrize(
    ("option", "sentences"),
    [({}, 2), ({"non_splitting_tags": "x, Par"}, 1), ({"splitting_tags": ["b"]}, 3)],
)
def test_the_tags_that_split_take_effect(stand_in, option, sentences):
    xml = "<par>Good <b>morning</b></par><par> Peter</par>"
    (found,) = translate(stand_in(), xml, tag_handling="xml", **option)
    assert found.count("german") == sentences


@pytest.mark.parametrize(
    ("split", "sentences"), [(None, 3), ("1", 3), (True, 3), ("nonewlines", 2), ("0", 1), (0, 1)]
)
def test_split_sentences_takes_effect(stand_in, split, sentences):
    text = f"Good morning\nPeter is here. {HOUSE}"
    (found,) = translate(stand_in(), text, split_sentences=split)
    assert found.count("german") == sentences


@pytest.mark.parametrize("encoding", ["json", "form"])
@pytest.mark.parametrize(
    ("option", "changes", "neutral"),
    [
        ("formality", "prefer_more", "DEFAULT"),
        ("formality", "prefer_less", None),
        ("context", "A shop.", ""),
        ("custom_instructions", ["Be brief."], []),
        ("style_id", "7", ""),
        ("model_type", "quality_optimized", "prefer_quality_optimized"),
        ("outline_detection", False, 1),
        ("preserve_formatting", 1, False),
    ],
)
def test_an_option_that_cannot_be_followed_gets_a_warning(
    stand_in, encoding, option, changes, neutral
):
    client = stand_in()
    body = {"text": THANKS, "source_lang": "EN", "target_lang": "DE"}
    (found,) = send(client, encoding, "/v2/translate", body | {option: changes}).json[
        "translations"
    ]
    (warning,) = found["warnings"]
    assert warning["code"] == "option_ignored" and option in warning["message"]
    body |= {} if neutral is None else {option: neutral}
    assert "warnings" not in send(client, encoding, "/v2/translate", body).json["translations"][0]


def test_weblate(stand_in):
    client = stand_in(api_keys=[KEY])
    client.environ_base["HTTP_AUTHORIZATION"] = AUTH["Authorization"]
    assert {"language": "EN", "name": "English"} in client.get("/v2/languages?type=source").json
    german = {"language": "DE", "name": "German", "supports_formality": False}
    assert german in client.get("/v2/languages?type=target").json
    pairs = client.get("/v2/glossary-language-pairs").json["supported_languages"]
    assert {"source_lang": "en", "target_lang": "de"} in pairs
    listed = client.get("/v3/languages?resource=translate_text").json
    assert [each["lang"] for each in listed if each["usable_as_source"]] == ["ar", "en"]
    assert "de" in [each["lang"] for each in listed if each["usable_as_target"]]
    listed = client.get("/v3/languages?resource=glossary").json
    assert [each["lang"] for each in listed if each["usable_as_target"]] == ["de", "en", "pt", "zh"]
    assert client.get("/v3/languages?resource=write").json == []
    resources = {each["name"]: each for each in client.get("/v3/languages/resources").json}
    assert list(resources) == ["translate_text", "translate_document", "glossary"]
    formality = {"name": "formality", "needs_source_support": False, "needs_target_support": True}
    assert formality in resources["translate_text"]["features"]
    options = {
        "formality": "default",
        "tag_handling": "xml",
        "ignore_tags": ["x"],
        "context": "A mail program.",
        "model_type": "prefer_quality_optimized",
    }
    text = 'You have <x id="7"></x> new messages.'
    assert translate(client, [text, HOUSE], **options) == [f"{text} german", GERMAN]
    (entry,) = client.post(
        "/v2/translate", json={"text": text, "target_lang": "de"} | options
    ).json["translations"]
    assert (entry["model_type_used"], entry["tag_handling_version"]) == ("latency_optimized", "v2")


@pytest.mark.parametrize(
    ("method", "encoding", "fields", "headers"),
    [
        pytest.param("POST", "form", {"source_lang": "en", "formality": ""}, AUTH, id="Subtitle"),
        pytest.param("POST", "form", {"tag_handling": "html"}, AUTH, id="Mastodon"),
        pytest.param("POST", "json", {"text": [HOUSE]}, AUTH, id="Trados"),
        pytest.param("POST", "form", {}, AUTH, id="TWP"),
        pytest.param("GET", "query", {"auth_key": KEY}, {}, id="deep-translator"),
    ],
)
def test_other_clients(stand_in, method, encoding, fields, headers):
    fields = {"text": HOUSE, "target_lang": "de"} | fields
    reply = send(stand_in(api_keys=[KEY]), encoding, "/v2/translate", fields, headers, method)
    (found,) = reply.json["translations"]
    assert (found["text"], found["detected_source_language"]) == (GERMAN, "EN")


def test_trados_passes_its_key_as_a_field(stand_in, caplog):
    client = stand_in(api_keys=[KEY])
    with caplog.at_level(logging.DEBUG, "translator_server"):
        assert client.get(f"/v2/usage?auth_key={KEY}").json["character_limit"] > 0
        reply = send(client, "form", "/v2/languages", {"auth_key": KEY, "type": "target"})
    assert "EN-US" in [each["language"] for each in reply.json]
    logged = str([vars(record) for record in caplog.records])
    assert "/v2/usage" in logged and KEY not in logged


@pytest.mark.parametrize(
    "wrong", [{"text": 1}, {"target_lang": None}, {"tag_handling": "md"}, {"split_sentences": 2}]
)
def test_bad_requests_name_the_field(fake_client, wrong):
    reply = fake_client().post("/v2/translate", json={"text": ["a"], "target_lang": "DE"} | wrong)
    assert reply.status_code == 400 and reply.json["message"].startswith(*wrong)


def test_a_request_waits_for_a_load(stand_in, world, pool):
    """After one 503, Weblate leaves a service alone for half an hour."""
    client = stand_in()
    world.loading.clear()
    waiting = pool.submit(translate, client, HOUSE)
    wait_until(lambda: client.get("/translator/models").json[0]["state"] == "loading")
    assert client.get("/v2/languages").status_code == 200
    world.loading.set()
    assert waiting.result(30) == [GERMAN]
