"""Stored glossaries: their routes, and `glossary_id` wherever it is taken."""

import io
import json
from contextlib import closing

import pytest

from tests.support.protocol_servers import KEY, events, send
from tests.web.test_files import DEEPL, every_route, fetch, upload
from translator_server.store import glossaries
from translator_server.text.read import glossary as search
from translator_server.web.context import service
from translator_server.web.protocols import deepl_documents

pytest_plugins = ["tests.support.protocol_servers"]

SHOP, OTHER, ADMIN = ({"X-API-Key": key} for key in ("shop-1", "other", "admin"))
KEYS = {
    "api_keys": [{"name": "shop", "key": "shop-1"}, {"name": "shop", "key": "shop-2"}, "other"],
    "admin_keys": ["admin"],
}


def dictionary(source="en", target="de", entries="cart\tKorb"):
    return {"source_lang": source, "target_lang": target, "entries": entries}


def create(client, *dictionaries, headers=None):
    body = {"name": "Shop", "dictionaries": dictionaries or [dictionary()]}
    reply = client.post("/v3/glossaries", json=body, headers=headers)
    assert reply.status_code == 201, reply.text
    return reply.json["glossary_id"]


def ask(client, glossary_id, src="The cart.", headers=None, **keys):
    item = {"src": src, "source": "en", "target": "de", "glossary_id": glossary_id} | keys
    return client.post("/translator/translate", json=[item], headers=headers)


def tgt(*arguments, **keys):
    reply = ask(*arguments, **keys)
    assert reply.status_code == 200, reply.text
    return reply.json[0][0]["tgt"]


@pytest.fixture
def start(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 30)
    return lambda **top: stand_in(data_dir=str(tmp_path / "data"), **top)


@pytest.mark.slow
def test_the_official_client_in_both_versions(keyed):
    import deepl
    from deepl.api_data import MultilingualGlossaryDictionaryEntries as Entries

    with closing(deepl.DeepLClient(KEY, server_url=keyed.url)) as client:

        def translate(source="EN", target="DE", **glossary):
            text = "I have bought apples."
            return client.translate_text(
                text, source_lang=source, target_lang=target, **glossary
            ).text

        pairs = [(each.source_lang, each.target_lang) for each in client.get_glossary_languages()]
        assert pairs == [("de", "en"), ("en", "de")]
        terms = {"apples": "Boskop", '"A, b"': "„Ä“ 🙂"}
        first = client.create_glossary("Obst", "EN", "DE", terms)
        assert (first.ready, first.entry_count, first.target_lang) == (True, 2, "DE")
        assert client.get_glossary(first.glossary_id).creation_time == first.creation_time
        assert client.get_glossary_entries(first) == terms
        assert "Boskop" in translate(glossary=first)
        back = client.create_glossary_from_csv("Back", "DE", "EN", "\ufeffapples,Pippin\r\n")
        assert "Pippin" in translate("DE", "EN-GB", glossary=back)
        assert {"Obst", "Back"} <= {each.name for each in client.list_glossaries()}

        both = client.create_multilingual_glossary(
            "Both", [Entries("EN", "DE", {"pears": "Birnen"})]
        )
        both = client.update_multilingual_glossary_dictionary(
            both, Entries("EN", "DE", {"apples": "Elstar"})
        )
        assert both.dictionaries[0].entry_count == 2
        assert "Elstar" in translate(glossary=both)
        assert "Boskop" in translate(glossary_ids=[first, both])
        client.replace_multilingual_glossary_dictionary(
            both, Entries("EN", "DE", {"apples": "Gala"})
        )
        client.replace_multilingual_glossary_dictionary_from_csv(both, "DE", "EN", "Äpfel,apples")
        assert client.update_multilingual_glossary_name(both, "Zwei").name == "Zwei"
        assert "Gala" in translate(glossary=both)
        (read,) = client.get_multilingual_glossary_entries(both, "EN", "DE").dictionaries
        assert read.entries == "apples\tGala"
        output = io.BytesIO()
        client.translate_document(
            io.BytesIO(b"I have bought apples."),
            output,
            source_lang="EN",
            target_lang="DE",
            filename="a.txt",
            glossary=both,
        )
        assert b"Gala" in output.getvalue()
        client.delete_multilingual_glossary_dictionary(both, source_lang="EN", target_lang="DE")
        (left,) = client.get_multilingual_glossary(both.glossary_id).dictionaries
        assert left.source_lang == "DE"
        assert "Zwei" in [each.name for each in client.list_multilingual_glossaries()]

        client.delete_glossary(first)
        client.delete_multilingual_glossary(both)
        with pytest.raises(deepl.GlossaryNotFoundException):
            client.get_multilingual_glossary(both.glossary_id)
        with pytest.raises(deepl.DeepLException, match="no such glossary"):
            translate(glossary=first)


def test_every_protocol_and_the_python_api_take_an_id(start):
    client = start()
    named = {"glossary_id": create(client)}
    item = {"src": "The cart.", "target": "de"} | named
    assert tgt(client, **named) == "The Korb. german"
    (event,) = events(client.post("/translator/translate/stream", json=item))
    libre = send(client, "form", "/translate", {"q": "The cart.", "source": "en"} | item).json
    body = {"text": "The cart.", "source_lang": "EN", "target_lang": "DE"} | named
    (deepl,) = send(client, "form", "/v2/translate", body).json["translations"]
    (python,) = service(client.application).server.run([item])[0]
    assert {event["tgt"], libre["translatedText"], deepl["text"], python} == {"The Korb. german"}
    assert tgt(client, **named, glossary={"cart": "Wagen"}) == "The Wagen. german"


@every_route
def test_a_file_takes_an_id(start, route):
    client = start()
    reply = upload(client, route, '{"a": "The cart."}', glossary_id=create(client))
    assert json.loads(fetch(client, route, reply).data) == {"a": "The Korb. german"}
    assert upload(client, route, glossary_id="none").status_code == 404
    refused = upload(client, route, glossary_id=create(client, dictionary("en", "fr")))
    assert refused.status_code == 400 and "en -> fr" in refused.text


def test_a_document_is_warned_once_of_an_option(start):
    client = start()
    reply = upload(client, DEEPL, '{"a": "One.", "b": "Two."}', formality="prefer_more")
    report = json.loads(fetch(client, DEEPL, reply).headers["X-Translation-Warnings"])
    assert report["warning_counts"] == {"option_ignored": 1}


def test_the_routes_two_ends_choose_the_dictionary(start):
    client = start()
    pairs = ["en de", "ar de", "ar en", "ar en-US", "en zh", "en pt"]
    found = create(
        client, *(dictionary(*p.split(), f"cart\t{p.split()[1]}4{p[:2]}") for p in pairs)
    )
    for source, target, expected in [
        ("EN", "de-AT", "de4en"),
        ("ar", "de", "de4ar"),
        ("ar", "EN-GB", "en4ar"),
        ("ar", "EN-US", "en-US4ar"),
        ("en-GB", "ZH-HANT", "zh4en"),
        ("en", "PT-BR", "pt4en"),
        ("en", "en", "cart"),
    ]:
        assert tgt(client, found, source=source, target=target).startswith(f"The {expected}.")
    refused = ask(client, found, source="ar", target="zh")
    assert refused.status_code == 400 and "no dictionary for ar -> zh" in refused.json["error"]


def test_a_term_with_decomposed_accents_matches_both_spellings(start):
    client = start()
    found = create(client, dictionary(entries="cafe\u0301\tKneipe"))
    for src in ("The cafe\u0301.", "The caf\u00e9."):
        assert tgt(client, found, src) == "The Kneipe. german"


def test_a_text_in_another_detected_language_gets_a_warning(start):
    client = start()
    entry = ask(client, create(client), "هذا بيت جميل جدا في المدينة", source="auto").json[0][0]
    assert entry["warnings"][0]["code"] == "unknown_glossary"


@pytest.mark.parametrize("unknown", ["old", 7, "\0'%"])
def test_an_unknown_id_is_not_found_whatever_the_store_has_held(start, tmp_path, unknown):
    client = start()
    for _ in ("with no database", "with one that a refused glossary left"):
        assert ask(client, unknown).status_code == 404
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(glossaries, "MAX_GLOSSARIES", 0)
            assert (
                client.post("/v2/glossaries", json={"name": "a"} | dictionary()).status_code == 456
            )
    assert client.delete(f"/v2/glossaries/{create(client)}").status_code == 204
    assert ask(client, unknown).status_code == ask(start(), unknown).status_code == 404
    assert tgt(client, "") == "The cart. german"


def test_reading_and_refusals_create_no_store(start, tmp_path):
    client = start()
    assert client.get("/v3/glossaries").json == {"glossaries": []}
    assert client.delete("/v3/glossaries/none").status_code == 404
    assert client.post("/v2/glossaries", json={"name": "a"}).status_code == 400
    assert ask(client, "none").status_code == 404
    service(client.application).server.close()
    assert not (tmp_path / "data").exists()


def test_a_glossary_belongs_to_its_keys_name(start):
    client = start(**KEYS)
    own = create(client, headers=SHOP)
    for headers in ({"X-API-Key": "shop-2"}, ADMIN):
        assert "Korb" in tgt(client, own, headers=headers)
        assert len(client.get("/v2/glossaries", headers=headers).json["glossaries"]) == 1
    assert ask(client, own, headers=OTHER).status_code == 404
    assert client.get("/v3/glossaries", headers=OTHER).json == {"glossaries": []}
    rules = [
        rule for rule in client.application.url_map.iter_rules() if "glossary_id" in rule.arguments
    ]
    assert len(rules) == 9
    for rule in rules:
        (method,) = rule.methods - {"HEAD", "OPTIONS"}
        path = rule.rule.replace("<glossary_id>", own)
        body = {"name": "Mine"} | dictionary()
        assert client.open(path, method=method, json=body, headers=OTHER).status_code == 404
        assert client.open(path, method=method, json=body).status_code == 403
    assert client.delete(f"/v3/glossaries/{own}", headers=ADMIN).status_code == 204
    assert ask(client, own, headers=SHOP).status_code == 404


def test_an_edit_takes_effect_at_once_and_a_glossary_is_indexed_once_for_it(
    start, monkeypatch, pool
):
    indexed = []
    index = search._Index
    monkeypatch.setattr(search, "_Index", lambda terms: indexed.append(terms) or index(terms))
    client = start()
    found = create(client)
    path = f"/v3/glossaries/{found}"

    def results():
        app = client.application
        return set(pool.map(lambda _: tgt(app.test_client(), found, "The cart, a bag."), range(16)))

    assert results() == {"The Korb, a bag. german"}
    client.patch(path, json={"dictionaries": [dictionary(entries="bag\tSack")]})
    assert results() == {"The Korb, a Sack. german"}
    client.put(f"{path}/dictionaries", json=dictionary(entries="cart\tWagen"))
    monkeypatch.setattr(glossaries, "RECHECK_SECONDS", 0)
    assert results() == {"The Wagen, a bag. german"}
    assert len(indexed) == 3
    assert client.delete(f"{path}/dictionaries?source_lang=EN&target_lang=DE").status_code == 204
    assert ask(client, found).status_code == 400
    assert client.get(path).json["dictionaries"] == []


def test_version_2_leaves_out_a_glossary_of_several_pairs(start):
    client = start()
    several = create(client, dictionary(), dictionary("de", "en"))
    assert client.get("/v2/glossaries").json == {"glossaries": []}
    assert "/v3/" in client.get(f"/v2/glossaries/{several}/entries").json["message"]


def test_a_form_may_flatten_the_dictionaries_or_carry_a_file(start):
    client = start()
    flat = {f"dictionaries[0].{name}": value for name, value in dictionary().items()}
    assert "Korb" in tgt(
        client, client.post("/v3/glossaries", data={"name": "a"} | flat).json["glossary_id"]
    )

    def upload_as(encoding):
        file = io.BytesIO("cart\tKörbchen\r\n".encode(encoding)), "terms.txt"
        return client.post("/v2/glossaries", data={"name": "a"} | dictionary(entries=file))

    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        reply = client.get(f"/v2/glossaries/{upload_as(encoding).json['glossary_id']}/entries")
        assert (reply.text, reply.mimetype) == ("cart\tKörbchen", "text/tab-separated-values")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"name": " "}, "name"),
        ({"name": "ä" * 513}, "1024 bytes"),
        ({"source_lang": "english"}, "source_lang"),
        ({"target_lang": "EN"}, "different languages"),
        ({"entries": {"cart": "Korb"}}, "entries"),
        ({"entries": "a\tb\nc"}, "Line 2"),
        ({"entries_format": "xlsx"}, "entries_format"),
    ],
)
def test_a_bad_glossary_is_refused_with_its_cause(start, wrong, message):
    reply = start().post("/v2/glossaries", json={"name": "a"} | dictionary() | wrong)
    assert reply.status_code == 400 and message in reply.json["message"]


@pytest.mark.parametrize(
    ("limit", "value", "status"),
    [
        ("MAX_ENTRIES", 1, 413),
        ("MAX_DICTIONARIES", 1, 413),
        ("MAX_GLOSSARY_BYTES", 17, 413),
        ("MAX_OWNER_BYTES", 17, 456),
    ],
)
def test_an_edit_past_a_limit_changes_nothing(start, monkeypatch, limit, value, status):
    monkeypatch.setattr(glossaries, limit, value)
    client = start()
    path = f"/v3/glossaries/{create(client)}"
    before = client.get(path).json
    reply = client.patch(path, json={"name": "New", "dictionaries": [dictionary("en", "fr")]})
    assert (reply.status_code, client.get(path).json) == (status, before)


def test_a_request_names_few_glossaries(start):
    client = start()
    items = [{"src": "a", "glossary_id": create(client)} for _ in range(21)]
    assert client.post("/translator/translate", json=items).status_code == 413
