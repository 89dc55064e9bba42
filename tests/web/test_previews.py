"""The routes that the page needs beside the protocols'."""

import pytest

from tests.support.protocol_servers import ADMIN_KEY, HOUSE, KEY

pytest_plugins = ["tests.support.protocol_servers"]

PAIR = {"source_lang": "en", "target_lang": "de"}
WRAPPED = "This sentence is long enough to be wrapped at the end of its\nline, as mail does. Yes."


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ({}, ["", "😀 Mr. Li has a house.", " ", "See https://a.org/b.", "\n\n- ", "Go", "\n12\n"]),
        ({}, ["", "Hi.", "\n", "<b>One. Two.</b> Three.", ""]),
        ({}, ["", WRAPPED, "\n\n", "No.", ""]),
        ({"format": "markdown"}, ["", "One. Two.", ""]),
        ({"id": "raw"}, ["", "One. Two.", ""]),
        ({"source": "auto"}, ["Das Haus ist wunderbar."]),
    ],
)
def test_a_text_is_cut_where_its_parts_can_be_translated_alone(stand_in, keys, parts):
    item = {"src": "".join(parts), "source": "en", "target": "de"} | keys
    assert stand_in().post("/page/sentences", json=item).json["parts"] == parts


def test_a_glossarys_term_and_a_memorys_paragraph_are_not_cut(stand_in, tmp_path):
    client, languages = stand_in(data_dir=str(tmp_path / "data")), {"source": "en", "target": "de"}
    glossary = client.post("/v2/glossaries", json=PAIR | {"name": "a", "entries": "Go! Pro\tLos"})
    memory = client.post("/translator/memories", json={"name": "a"}).json
    pair = languages | {"src": "Thank you. Come again.", "tgt": "Bis bald."}
    client.post(f"/translator/memories/{memory['memory_id']}/segments", json=pair)
    parts = ["", "Try Go! Pro now.", " ", "It is new.", "\n ", pair["src"], " "]
    item = {"src": "".join(parts), "glossary_id": glossary.json["glossary_id"]}
    assert client.post("/page/sentences", json=item | memory | languages).json["parts"] == parts


@pytest.mark.parametrize(
    ("keys", "whole"),
    [
        ({"glossary": {"Go! Pro": "Los"}}, "Try Go! Pro now."),
        ({"protect": ["(?s)«.*?»"]}, "Type «Stop. Go.\nWait» there."),
    ],
)
def test_a_models_own_terms_and_patterns_are_not_cut(fake_client, keys, whole):
    client = fake_client({"model": "raw", "source": "en", "target": "de", **keys})
    parts = ["", whole, " ", "It is new.", ""]
    assert client.post("/page/sentences", json={"src": "".join(parts)}).json["parts"] == parts


@pytest.mark.parametrize(
    ("entry", "text_format", "parts", "approved"),
    [
        ("Thanks.\nCome again.", "text", ["", "Thanks.\nCome again.", "\n"], ["Bis bald."]),
        ("Thanks.", "text", ["", "Thanks.", " ", "Go on.", ""], ["Bis bald.", ""]),
        ("Thanks.", "html", ["", "<p>Thanks.</p><p>Go on.</p> ", ""], ["Bis bald."]),
    ],
)
def test_a_part_comes_with_what_the_memory_has_for_it(
    stand_in, tmp_path, entry, text_format, parts, approved
):
    client, languages = stand_in(data_dir=str(tmp_path / "data")), {"source": "en", "target": "de"}
    memory = client.post("/translator/memories", json={"name": "a"}).json
    pair = languages | {"src": entry, "tgt": "Bis bald."}
    client.post(f"/translator/memories/{memory['memory_id']}/segments", json=pair)
    item = {"src": "".join(parts), "format": text_format} | memory | languages
    found = client.post("/page/sentences", json=item).json
    assert (found["parts"], found["approved"]) == (parts, approved)


def test_a_preview_is_not_charged_and_only_a_large_one_counts_toward_the_rate(stand_in):
    client = stand_in(limits={"requests_per_minute": 1})
    texts = [HOUSE, HOUSE, f"{HOUSE} " * 1000, f"{HOUSE} " * 1000]
    statuses = [client.post("/page/sentences", json={"src": text}).status_code for text in texts]
    assert statuses == [200, 200, 200, 429]
    assert client.get("/translator/usage").json["characters"] == 0


@pytest.mark.parametrize(
    "entries", ["English,Deutsch\ncart,Korb", "Notiz;DEUTSCH;Englisch\n;Korb;cart", "cart,Korb"]
)
def test_the_given_headings_say_which_columns_to_read(fake_client, entries):
    headings = {"source_headings": ["English", "Englisch"], "target_headings": ["Deutsch"]}
    body = PAIR | headings | {"entries": entries, "entries_format": "csv"}
    assert fake_client().post("/page/terms", json=body).json == {"terms": [["cart", "Korb"]]}


def test_a_glossary_is_saved_whole_or_not_at_all(fake_client, tmp_path):
    keys = {"api_keys": [{"name": "shop", "key": KEY}], "admin_keys": [ADMIN_KEY]}
    client = fake_client(data_dir=str(tmp_path / "data"), **keys)
    client.environ_base["HTTP_X_API_KEY"] = KEY
    body = {"name": "Old", "dictionaries": [PAIR | {"entries": "a\tb"}]}
    made = client.post("/v3/glossaries", json=body).json
    path = f"/v3/glossaries/{made['glossary_id']}"

    def save(name, entries):
        body = PAIR | {"name": name, "entries": entries, "revision": made["revision"]}
        return client.put(f"{path}/dictionaries", json=body).status_code

    assert [save("x" * 2000, "c\td"), save("New", "e\tf"), save("Late", "g\th")] == [400, 200, 409]
    assert (
        client.get(f"{path}/entries", query_string=PAIR).json["dictionaries"][0]["entries"]
        == "e\tf"
    )
    assert (client.get(path).json["name"], "owner" in made) == ("New", False)
    client.environ_base["HTTP_X_API_KEY"] = ADMIN_KEY
    assert client.get(path).json["owner"] == "shop"
