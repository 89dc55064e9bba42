from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

from tests.support.protocol_servers import AEPFEL, APPLES, HAUS, HOUSE, KEY, THANKS, send

pytest_plugins = ["tests.support.protocol_servers"]

PAIR = {"source": "en", "target": "de"}
GERMAN = f"{HOUSE} german"
# How each client encodes one text, and what it adds to `q`, `source`, `target` and `api_key`.
CLIENTS = {
    "older Weblate": ("form", {}),
    "older Mastodon": ("json", {"format": "html"}),
    "Discourse": ("form", {}),
    "Subtitle Edit": ("json", {}),
    "TWP": ("form", {"format": "text"}),
    "translate-tools": ("form", {"format": "text"}),
    "deep-translator": ("query", {"format": "text"}),
}


def translate(client, q, encoding="json", **fields):
    reply = send(client, encoding, "/translate", {"q": q} | PAIR | fields)
    assert reply.status_code == 200, reply.text
    return reply.json


@pytest.mark.slow
def test_libretranslatepy_on_real_weights(keyless, keyed):
    client = LibreTranslateAPI(keyless.url)
    assert client.translate(HOUSE, "en", "de") == HAUS
    assert client.translate("You have [X7X] new messages.", "en", "de") == (
        "Sie haben [X7X] neue Nachrichten."
    )
    # Weblate tries this text when a service is added.
    assert client.translate("test", "en", "de").lower() == "test"
    best = client.detect("Guten Morgen, wie geht es Ihnen heute?")[0]
    assert best["language"] == "de" and 90 < best["confidence"] <= 100
    assert {"English", "German"} <= {each["name"] for each in client.languages()}
    assert LibreTranslateAPI(keyed.url, KEY).translate(APPLES, "en", "de") == AEPFEL
    for status, call in [
        (400, lambda: client.translate(HOUSE, "en", "ja")),
        (403, lambda: LibreTranslateAPI(keyed.url, "wrong").translate(APPLES, "en", "de")),
        (403, LibreTranslateAPI(keyed.url).languages),
    ]:
        with pytest.raises(HTTPError) as caught:
            call()
        with caught.value as reply:
            assert reply.code == status

    # The client cannot ask for alternatives, and the stand-in's ranks are all alike.
    body = {"q": "Thank you very much.", "alternatives": 2} | PAIR
    reply = keyless.call("POST", "/translate", body).json
    assert len({reply["translatedText"], *reply["alternatives"]}) == 3


@pytest.mark.parametrize("name", CLIENTS)
def test_each_client_needs_the_right_key(stand_in, name):
    client = stand_in(api_keys=[KEY])
    encoding, extra = CLIENTS[name]
    assert translate(client, THANKS, encoding, api_key=KEY, **extra) == {
        "translatedText": f"{THANKS} german",
        "detectedLanguage": {"language": "en", "confidence": 100},
    }
    for key in ({}, {"api_key": ""}, {"api_key": "wrong-secret"}):
        reply = send(client, encoding, "/translate", {"q": HOUSE} | PAIR | extra | key)
        assert (reply.status_code, list(reply.json)) == (403, ["error"])
        assert "secret" not in reply.text


@pytest.mark.parametrize("encoding", ["json", "form", "query"])
def test_a_server_without_keys_takes_any_key_or_none(stand_in, encoding):
    """OmegaT cannot send a key, and deep-translator cannot do without one."""
    client = stand_in()
    for key in ({}, {"api_key": "unneeded"}):
        assert translate(client, HOUSE, encoding, **key)["translatedText"] == GERMAN


def test_weblate(stand_in):
    client = stand_in()
    assert {"en", "de"} <= {each["code"] for each in client.get("/languages").json}
    texts = [f"You have [X{n}X] new messages." for n in range(20)]
    found = translate(client, texts, api_key="")["translatedText"]
    assert found == [f"{text} german" for text in texts]


def test_mastodon(stand_in):
    client = stand_in()
    targets = {each["code"]: each["targets"] for each in client.get("/languages").json}
    assert "de" in targets["en"] and targets["de"] == []
    kept = '<span translate="no">:small house:</span>'
    texts = [f"<p>{HOUSE} {kept}</p>", ""]
    reply = translate(client, texts, source="auto", format="html", api_key=None)
    assert reply["translatedText"] == [f"<p>{GERMAN} {kept}</p>", ""]
    assert [each["language"] for each in reply["detectedLanguage"]] == ["en", "en"]


def test_discourse_detects_then_sends_html_as_text(stand_in):
    client = stand_in()
    html = f'<p class="lead">{HOUSE}</p>'
    assert send(client, "form", "/detect", {"q": html, "api_key": ""}).json[0]["language"] == "en"
    assert translate(client, html, "form")["translatedText"] == f'<p class="lead">{GERMAN}</p>'


def test_subtitle_edit_sends_line_breaks_as_tags(stand_in):
    found = translate(stand_in(), f"{HOUSE}<br />{HOUSE}")["translatedText"]
    assert found == f"{GERMAN}<br />{GERMAN}"


def test_every_listed_pair_translates_under_its_old_and_new_codes(stand_in):
    client = stand_in()
    from_english = {
        "de": "german",
        "pb": "brazilian",
        "pt-BR": "brazilian",
        "zh": "simplified",
        "zh-Hans": "simplified",
        "zh-Hant": "traditional",
        "zt": "traditional",
    }
    expected = {("ar", "en"): "Yes english"}
    for target, word in from_english.items():
        expected["en", target] = f"Yes {word}"
        expected["ar", target] = f"Yes english {word}"
    listed = client.get("/languages").json
    assert {each["code"] for each in listed} == {"ar", "en", *from_english}
    pairs = [(each["code"], target) for each in listed for target in each["targets"]]
    assert expected == {
        (source, target): translate(client, "Yes", source=source, target=target)["translatedText"]
        for source, target in pairs
    }


def test_alternatives_leave_out_repeats(stand_in):
    client = stand_in()
    assert translate(client, HOUSE, "form", alternatives=2)["alternatives"] == []
    assert translate(client, [HOUSE, ""], alternatives=2)["alternatives"] == [[], []]


def test_warnings_are_passed_on(fake_client):
    reply = translate(fake_client(), [HOUSE, "word " * 2000])
    codes = [{warning["code"] for warning in found} for found in reply["warnings"]]
    assert codes == [set(), {"truncated"}]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "q: Field required"),
        ({"q": 5, "target": "de"}, "q: should be a string or a list"),
        ({"q": ["a", None], "target": "de"}, "q[1]"),
        ({"q": "a", "target": ["de"]}, "target"),
        ({"q": "a", "target": "de", "format": "pdf"}, "format"),
        ({"q": "a", "target": "de", "alternatives": 99}, "alternatives"),
        ({"q": "a", "source": "en", "target": "ja"}, "en -> de"),
    ],
)
def test_bad_requests(stand_in, body, cause):
    reply = stand_in().post("/translate", json=body)
    assert (reply.status_code, list(reply.json)) == (400, ["error"])
    assert cause in reply.json["error"]


def test_a_wrong_method_gets_this_protocols_error(fake_client):
    assert fake_client().get("/translate").json == {"error": "This route takes POST."}


def test_a_model_without_languages_serves_any_pair(fake_client):
    client = fake_client()
    assert client.get("/languages").json == []
    reply = client.post("/translate", json={"q": "Bonjour tout le monde", "target": "de"}).json
    assert reply["translatedText"] == "Bonjour tout le monde"
    assert reply["detectedLanguage"]["language"] == "fr"


def test_public_languages_lets_weblate_mastodon_and_discourse_use_keys(fake_client):
    """They fetch the list with no key, though they translate with one."""
    model = {"model": "one", "source": "en", "target": "de"}
    client = fake_client(model, api_keys=[KEY], public_languages=True)
    assert [each["code"] for each in client.get("/languages").json] == ["de", "en"]
    assert client.post("/translate", json={"q": "b"} | PAIR).status_code == 403
    assert client.post("/translate", json={"q": "b", "api_key": KEY} | PAIR).status_code == 200
