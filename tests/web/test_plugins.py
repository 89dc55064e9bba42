"""The routes of browser plug-ins, and Google's."""

from unittest.mock import ANY

import pytest

from tests.support.protocol_servers import AEPFEL, APPLES, HOUSE, KEY, THANKS

pytest_plugins = ["tests.support.protocol_servers"]

GOOGLE = "/language/translate/v2"
# Each route has a body, and the field of the query that takes a key.
REQUESTS = [
    ("/deeplx", {"text": HOUSE, "source_lang": "auto", "target_lang": "DE"}, "token"),
    ("/imme", {"text_list": [HOUSE], "source_lang": "auto", "target_lang": "de"}, "token"),
    ("/kiss", {"text": HOUSE, "from": "", "to": "de"}, "token"),
    (GOOGLE, {"q": HOUSE, "target": "de"}, "key"),
]


def test_deeplx(stand_in):
    body = {"text": f"<p>{THANKS}</p>", "target_lang": "zh", "tag_handling": "html"}
    assert stand_in().post("/deeplx", json=body).json == {
        "code": 200,
        "id": ANY,
        "data": f"<p>{THANKS} simplified</p>",
        "alternatives": [],
        "source_lang": "EN",
        "target_lang": "ZH",
        "method": "Free",
    }


def test_immersive_translate(stand_in):
    texts = ["<b0>Thank</b0> you {0}.", "", "這是一個非常漂亮的房子。"]
    body = {"source_lang": "auto", "target_lang": "zh-TW", "text_list": texts}
    assert stand_in().post("/imme", json=body).json["translations"] == [
        {"text": f"{texts[0]} traditional", "detected_source_lang": "en"},
        {"text": "", "detected_source_lang": ANY},
        {"text": texts[2], "detected_source_lang": "zh-TW"},
    ]


def test_kiss(stand_in):
    client, languages = stand_in(), {"from": "en", "to": "zh-CN"}
    one = {"text": f"{THANKS} simplified", "src": "en"}
    assert client.post("/kiss", json={"text": THANKS} | languages).json == one
    batch = client.post("/kiss", json={"texts": [THANKS] * 2} | languages)
    assert batch.json == {"translations": [one, one]}
    assert client.post("/kiss", json=languages).json == {"code": 400, "message": ANY}
    (warning,) = client.post("/kiss", json={"text": "word " * 20} | languages).json["warnings"]
    assert warning["code"] == "untranslated"


def test_google_takes_a_query_and_reads_html_by_default(stand_in):
    client = stand_in()
    query = {"q": [THANKS, "<code>x</code>"], "source": "en", "target": "de"}
    assert client.get(GOOGLE, query_string=query).json["data"]["translations"] == [
        {"translatedText": f"{THANKS} german"},
        {"translatedText": "<code>x</code>"},
    ]
    listed = client.get(f"{GOOGLE}/languages").json["data"]["languages"]
    assert {"language": "zh-TW", "name": "Chinese (Traditional)"} in listed


@pytest.mark.parametrize(("path", "body", "key_field"), REQUESTS)
def test_keys_and_quotas_hold(stand_in, path, body, key_field):
    client = stand_in(api_keys=[{"name": "a", "key": KEY, "characters_per_month": 2 * len(HOUSE)}])
    assert client.post(path, json=body).status_code == 401
    assert client.post(f"{path}?{key_field}=wrong", json=body).status_code == 403
    assert client.post(f"{path}?{key_field}={KEY}", json=body).status_code == 200
    bearer = {"Authorization": f"Bearer {KEY}"}
    assert [client.post(path, json=body, headers=bearer).status_code for _ in "12"] == [200, 429]


def test_a_keyless_server_answers_extensions_and_no_other_site(stand_in):
    client = stand_in()
    origins = {"chrome-extension://abc": 200, "moz-extension://abc": 200, "https://a.test": 403}
    for path, body, _ in REQUESTS:
        for origin, status in origins.items():
            assert client.post(path, json=body, headers={"Origin": origin}).status_code == status


@pytest.mark.slow
def test_googles_own_client_on_real_weights(keyed):
    from google.api_core import exceptions
    from google.auth.api_key import Credentials
    from google.cloud.translate_v2 import Client

    def connect(key):
        return Client(credentials=Credentials(key), client_options={"api_endpoint": keyed.url})

    client = connect(KEY)
    assert client.translate(f"<p>{APPLES}</p>", target_language="de") == {
        "input": f"<p>{APPLES}</p>",
        "translatedText": f"<p>{AEPFEL}</p>",
        "detectedSourceLanguage": "en",
    }
    (as_text,) = client.translate([APPLES], "de", format_="text", source_language="en", model="nmt")
    assert as_text["translatedText"] == AEPFEL
    assert [each["language"] for each in client.detect_language([APPLES, AEPFEL])] == ["en", "de"]
    assert {"language": "de", "name": "German"} in client.get_languages()
    with pytest.raises(exceptions.BadRequest, match="No model translates"):
        client.translate(APPLES, target_language="ja")
    with pytest.raises(exceptions.Forbidden):
        connect("wrong").get_languages()
