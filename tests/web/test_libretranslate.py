from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

from tests.support.protocol_servers import AEPFEL, APPLES, FORM, HAUS, HOUSE, KEY, send

pytest_plugins = ["tests.support.protocol_servers"]

PAIR = {"source": "en", "target": "de"}
ENGLISH = {"language": "en", "confidence": 100}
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


def translate(server, q, encoding="json", **fields):
    reply = send(server, encoding, "/translate", {"q": q} | PAIR | fields)
    assert reply.status == 200, reply.body
    return reply.json


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_with_and_without_keys(keyless, keyed, client):
    encoding, extra = CLIENTS[client]
    unneeded = translate(keyless, HOUSE, encoding, api_key="unneeded", **extra)
    assert unneeded == {"translatedText": HAUS, "detectedLanguage": ENGLISH}
    assert translate(keyed, APPLES, encoding, api_key=KEY, **extra)["translatedText"] == AEPFEL
    for key in ({}, {"api_key": ""}, {"api_key": "wrong-secret"}):
        reply = send(keyed, encoding, "/translate", {"q": APPLES} | PAIR | extra | key)
        assert (reply.status, list(reply.json)) == (403, ["error"])
        assert b"secret" not in reply.body


def test_omegat_sends_no_key(keyless):
    assert translate(keyless, HOUSE, "form")["translatedText"] == HAUS


def test_weblate(keyless):
    assert {"en", "de"} <= {each["code"] for each in keyless.call("GET", "/languages").json}
    assert translate(keyless, ["test"], api_key="")["translatedText"][0].lower() == "test"
    texts = [f"You have [X{n}X] new messages." for n in range(20)]
    found = translate(keyless, texts, api_key="")["translatedText"]
    assert found == [f"Sie haben [X{n}X] neue Nachrichten." for n in range(20)]


def test_mastodon(keyless):
    targets = {each["code"]: each["targets"] for each in keyless.call("GET", "/languages").json}
    assert "de" in targets["en"] and targets["de"] == []
    kept = '<span translate="no">:small house:</span>'
    texts = [f"<p>{HOUSE} {kept}</p>", ""]
    reply = translate(keyless, texts, source="auto", format="html", api_key=None)
    assert reply["translatedText"] == [f"<p>{HAUS} {kept}</p>", ""]
    assert [each["language"] for each in reply["detectedLanguage"]] == ["en", "en"]


def test_discourse_detects_then_sends_html_as_text(keyless):
    html = f'<p class="lead">{HOUSE}</p>'
    assert send(keyless, "form", "/detect", {"q": html, "api_key": ""}).json[0]["language"] == "en"
    assert translate(keyless, html, "form")["translatedText"] == f'<p class="lead">{HAUS}</p>'


def test_subtitle_edit(keyless):
    assert translate(keyless, f"{HOUSE}<br />{HOUSE}")["translatedText"] == f"{HAUS}<br />{HAUS}"
    listed = {each["code"] for each in keyless.call("GET", "/languages").json}
    for code in ("pb", "zh", "zt", "pt-BR", "zh-Hans", "zh-Hant"):
        assert code in listed
        assert translate(keyless, APPLES, target=code)["translatedText"] == AEPFEL


def test_libretranslatepy(keyless, keyed):
    for client, text, expected in (
        (LibreTranslateAPI(keyless.url), HOUSE, HAUS),
        (LibreTranslateAPI(keyed.url, KEY), APPLES, AEPFEL),
    ):
        assert client.translate(text, "en", "de") == expected
        best = client.detect("Guten Morgen, wie geht es Ihnen heute?")[0]
        assert best["language"] == "de" and 90 < best["confidence"] <= 100
        assert {"English", "German"} <= {each["name"] for each in client.languages()}
        with pytest.raises(HTTPError, match="400"):
            client.translate(text, "en", "ja")
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(keyed.url, "wrong").translate(APPLES, "en", "de")
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(keyed.url).languages()


def test_every_listed_pair_translates(keyless):
    pairs = [(s["code"], t) for s in keyless.call("GET", "/languages").json for t in s["targets"]]
    assert ("ar", "fr") in pairs
    for source, target in pairs:
        assert translate(keyless, "Yes.", source=source, target=target)["translatedText"]


def test_alternatives(keyless):
    reply = translate(keyless, "Thank you very much.", "form", alternatives=2)
    assert len({reply["translatedText"], *reply["alternatives"]}) == 3
    listed = translate(keyless, ["Thank you very much.", ""], alternatives=2)
    assert listed["alternatives"] == [reply["alternatives"], []]


def test_warnings_are_passed_on(keyless):
    reply = translate(keyless, [HOUSE, "这是一个非常漂亮的房子。"])
    codes = [[warning["code"] for warning in found] for found in reply["warnings"]]
    assert codes == [[], ["untranslated"]]


MULTIPART = {"Content-Type": "multipart/form-data; boundary=B"}
LATIN = {"Content-Type": "application/x-www-form-urlencoded; charset=ISO-8859-1"}


def multipart(q):
    part = b'--B\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    return part % (b"q", q) + part % (b"target", b"en") + b"--B--\r\n"


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        ('{"q": "é", "target": "en"}'.encode(), FORM, "é"),
        ('{"q": "é", "target": "en"}'.encode("utf-8-sig"), {}, "é"),
        ('{"q": "é", "target": "en"}'.encode("utf-16"), {}, "é"),
        ("q=é+%26&target=en".encode("utf-8-sig"), FORM, "é &"),
        (b"q=%E9&target=en", LATIN, "é"),
        (b"q=&target=en&format=&alternatives=", FORM, ""),
        (b"q=a&q=b&target=en", FORM, ["a", "b"]),
        (b"q%5B%5D=a&target=en", FORM, ["a"]),
        (multipart("é".encode()), MULTIPART, "é"),
    ],
)
def test_encodings(keyless, body, headers, expected):
    """English into English comes back as it was read."""
    reply = keyless.call("POST", "/translate?source=en", body, headers)
    assert reply.json["translatedText"] == expected


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"", {}, "q: Field required"),
        (b"[]", {}, "JSON object"),
        (b'{"q": "a"', {}, "not valid JSON"),
        (rb'{"q": "\ud800", "target": "de"}', {}, "not valid JSON"),
        (b"q=%ED%A0%80&target=de", FORM, "UTF-8"),
        (b"q=\xff&target=de", FORM, "UTF-8"),
        (multipart(b"\xff"), MULTIPART, "UTF-8"),
        ({"q": 5, "target": "de"}, {}, "q: should be a string or a list"),
        ({"q": ["a", None], "target": "de"}, {}, "q[1]"),
        ({"q": "a", "target": ["de"]}, {}, "target"),
        ({"q": "a", "target": "de", "format": "pdf"}, {}, "format"),
        ({"q": "a", "target": "de", "alternatives": 99}, {}, "alternatives"),
        ({"q": "a", "source": "en", "target": "ja"}, {}, "en -> de"),
    ],
)
def test_bad_requests(keyless, body, headers, cause):
    reply = keyless.call("POST", "/translate", body, headers)
    assert (reply.status, list(reply.json)) == (400, ["error"])
    assert cause in reply.json["error"]


def test_a_wrong_method_and_too_many_texts(keyless):
    assert keyless.call("GET", "/translate").json == {"error": "This route takes POST."}
    assert keyless.call("POST", "/translate", b"q=&" * 60_000, FORM).status == 413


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
