"""Named keys, with their rates, quotas and usage, in every protocol."""

import io
import json
import logging
import threading
from collections import Counter
from datetime import datetime, timezone

import pytest

from tests.support.protocol_servers import THANKS, events
from tests.support.stand_in import wait_until
from translator_server.store import documents
from translator_server.web.context import service
from translator_server.web.protocols import deepl_documents

pytest_plugins = ["tests.support.protocol_servers"]

SHOP, SUPPORT, ADMIN, PLAIN = (
    {"X-API-Key": f"{name}-secret"} for name in ("shop", "support", "admin", "plain")
)
PAIR = {"source": "en", "target": "de"}
DEEPL_PAIR = {"source_lang": "en", "target_lang": "de"}
NEW_YEAR = datetime(2027, 1, 1, tzinfo=timezone.utc).timestamp()


def chat(text, **options):
    return {"model": "german", "messages": [{"role": "user", "content": text}], **options}


def form(text, pair):
    return {"data": {"file": (io.BytesIO(text.encode()), "a.txt"), **pair}}


WAYS = {
    "opennmt": ("/translator/translate", lambda text: {"json": [{"src": text, **PAIR}]}),
    "stream": ("/translator/translate/stream", lambda text: {"json": [{"src": text, **PAIR}]}),
    "libre": ("/translate", lambda text: {"json": {"q": text, **PAIR}}),
    "deepl": ("/v2/translate", lambda text: {"json": {"text": text, **DEEPL_PAIR}}),
    "openai": ("/v1/chat/completions", lambda text: {"json": chat(text)}),
    "openai stream": ("/v1/chat/completions", lambda text: {"json": chat(text, stream=True)}),
    "file": ("/translator/translate_file", lambda text: form(text, PAIR)),
    "libre file": ("/translate_file", lambda text: form(text, PAIR)),
    "document": ("/v2/document", lambda text: form(text, DEEPL_PAIR)),
}
every_way = pytest.mark.parametrize("way", WAYS)


def translate(client, way="opennmt", text=THANKS, headers=SHOP, **options):
    path, arguments = WAYS[way]
    return client.post(path, headers=headers, buffered=True, **arguments(text), **options)


def usage(client, headers=SHOP):
    return client.get("/translator/usage", headers=headers).json


@pytest.fixture
def teams(stand_in, world, tmp_path, monkeypatch):
    """Starts an app whose key "shop" has these limits. Its month ends in 1,000 stand-in seconds."""
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 30)

    def start(limits=None, top=None, **shop):
        keys = [
            {"name": "shop", "key": "shop-secret", **shop},
            {"name": "Customer care", "key": "support-secret"},
            "plain-secret",
        ]
        config = {"api_keys": keys, "admin_keys": ["admin-secret"], "limits": limits} | (top or {})
        client = stand_in(data_dir=str(tmp_path / "data"), **config)
        shared = service(client.application)
        shared.rates.clock = lambda: world.now
        shared.server.store.usage.clock = lambda: NEW_YEAR - 1000 + world.now
        return client

    return start


@every_way
def test_a_quota_holds_until_the_month_ends(teams, world, way):
    client = teams(characters_per_month=25, top={"legacy_status_codes": True})
    assert [translate(client, way).status_code for _ in range(2)] == [200, 200]
    refused = translate(client, way)
    assert refused.status_code == (456 if way in ("deepl", "document") else 429)
    assert refused.headers["Retry-After"] == "1000"
    assert "5 left of its 25" in refused.text
    assert "quota_exceeded" in refused.text or way.startswith("libre")
    assert translate(client, way, "Hello").status_code == 200
    assert (usage(client)["characters"], usage(client)["requests"]) == (25, 3)
    assert translate(client, way, headers=SUPPORT).status_code == 200

    world.now += 1000
    assert translate(client, way).status_code == 200
    assert (usage(client)["month"], usage(client)["characters"]) == ("2027-01", 10)


@every_way
def test_a_rate_holds_and_its_wait_is_true(teams, world, way):
    client = teams(requests_per_minute=2, top={"legacy_status_codes": True})
    for world.now in (0, 20.5):
        assert translate(client, way).status_code == 200
    refused = translate(client, way)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "40")
    assert "rate_limited" in refused.text or way.startswith("libre")
    assert translate(client, way, headers=SUPPORT).status_code == 200
    world.now += 39
    assert translate(client, way).headers["Retry-After"] == "1"
    world.now += 1
    assert [translate(client, way).status_code for _ in range(2)] == [200, 429]
    assert usage(client)["characters"] == 30


@every_way
def test_a_failure_uses_no_quota(teams, way):
    client = teams(characters_per_month=10)
    translate(client, way, "poison")
    assert (usage(client)["characters"], usage(client)["requests"]) == (0, 0)
    assert translate(client, way).status_code == 200


def test_a_stream_that_fails_late_is_refunded_but_one_that_is_left_is_not(teams):
    client = teams()
    items = [{"src": THANKS, "id": "german"}, {"src": "poison", "id": "english"}]
    first, last = events(client.post(WAYS["stream"][0], json=items, headers=SHOP))
    assert first["finished"] and last["code"] == "engine_failed"
    assert usage(client)["characters"] == 0
    with client.post(WAYS["stream"][0], json=items, headers=SHOP) as reply:
        assert b"german" in next(reply.response)
    assert usage(client)["characters"] == len(THANKS)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 10}, {"characters_per_month": 109}])
def test_64_clients_at_once_stay_within_a_limit(teams, pool, limit):
    app = teams(**limit).application
    together = threading.Barrier(64)

    def ask(_):
        together.wait(30)
        return translate(app.test_client()).status_code

    assert Counter(pool.map(ask, range(64))) == {200: 10, 429: 54}


def test_usage_is_each_callers_own_and_an_admin_sees_all(teams):
    client = teams({"requests_per_minute": 120}, requests_per_minute=600, characters_per_month=99)
    translate(client, "libre")
    translate(client, "deepl", "Olá 🙂", PLAIN)
    shop = {"name": "shop", "characters": 10, "requests": 1}
    shop |= {"characters_per_month": 99, "requests_per_minute": 600}
    assert usage(client) == shop | {"month": "2026-12", "resets_at": "2027-01-01T00:00:00Z"}
    assert client.get("/v2/usage", headers=SHOP).json == {
        "character_count": 10,
        "character_limit": 99,
    }
    assert client.get("/v2/usage", headers=SUPPORT).json["character_count"] == 0
    plain = usage(client, PLAIN)
    assert (plain["characters"], plain["requests_per_minute"]) == (5, 120)
    listed = {each["name"]: each for each in usage(client, ADMIN)["keys"]}
    assert len(listed) == 4 and listed["shop"] == shop and listed[plain["name"]]["characters"] == 5
    assert client.get("/translator/usage").status_code == 401


def test_a_key_in_the_body_is_counted_too(teams):
    client = teams(requests_per_minute=1)
    body = {"q": THANKS, "api_key": "shop-secret", **PAIR}
    assert [client.post("/translate", data=body).status_code for _ in range(2)] == [200, 429]
    assert usage(client)["characters"] == 10


def test_with_no_keys_the_rate_holds_for_each_address(teams, tmp_path):
    client = teams({"requests_per_minute": 1}, top={"api_keys": []})
    statuses = [
        translate(client, environ_base={"REMOTE_ADDR": address}).status_code
        for address in ("192.0.2.1", "192.0.2.1", "192.0.2.2")
    ]
    assert statuses == [200, 429, 200]
    assert (usage(client)["name"], usage(client)["characters"]) == (None, 20)
    assert "keys" not in usage(client) and "keys" in usage(client, ADMIN)


def test_only_a_named_key_creates_the_store_and_usage_outlives_a_restart(teams, tmp_path):
    client = teams()
    translate(client, headers=PLAIN)
    service(client.application).server.close()
    assert not (tmp_path / "data").exists()

    client = teams()
    translate(client)
    service(client.application).server.close()
    assert b"secret" not in (tmp_path / "data" / "store.sqlite3").read_bytes()
    client = teams(characters_per_month=25)
    assert [translate(client).status_code for _ in range(2)] == [200, 429]


def test_a_reload_changes_keys_and_limits_and_keeps_the_counts(teams, world):
    client = teams(characters_per_month=10)
    translate(client)
    config = json.loads(world.config_file.read_text())
    config["api_keys"] = [{"name": "shop", "key": "new", "characters_per_month": 20}]
    world.config_file.write_text(json.dumps(config | {"data_dir": "elsewhere"}))
    assert "data_dir stays" in client.post("/translator/reload", headers=ADMIN).json["note"]
    assert translate(client).status_code == 403
    new = {"X-API-Key": "new"}
    assert [translate(client, headers=new).status_code for _ in range(2)] == [200, 429]


def test_logs_and_metrics_have_the_name_and_never_the_key(teams, caplog):
    client = teams(requests_per_minute=1)
    with caplog.at_level(logging.DEBUG, "translator_server"):
        for headers in (SHOP, SHOP, SUPPORT, PLAIN):
            translate(client, headers=headers)
    lines = [record.fields for record in caplog.records if record.message == "request"]
    assert [line.get("caller") for line in lines] == ["shop", "shop", "Customer care", None]
    scraped = client.get("/translator/metrics", headers=ADMIN).text
    assert 'translator_caller_requests_total{caller="shop",status="429"}' in scraped
    assert 'translator_caller_characters_total{caller="Customer care"}' in scraped
    assert "secret" not in scraped + str([vars(record) for record in caplog.records])
    scraped = client.get("/translator/metrics", headers=SHOP).text
    assert 'caller="shop"' in scraped and "Customer care" not in scraped


@pytest.mark.parametrize("way", WAYS)
def test_nothing_that_a_team_can_read_moves_with_anothers_text(teams, way):
    client = teams()
    translate(client, way, headers=SUPPORT)
    rules = client.application.url_map.iter_rules()
    paths = [rule.rule for rule in rules if "GET" in rule.methods and not rule.arguments]

    def readable(headers):
        replies = {path: client.get(path, headers=headers) for path in paths}
        return {path: reply.text for path, reply in replies.items() if reply.status_code == 200}

    before, before_for_admin = readable(PLAIN), readable(ADMIN)
    assert translate(client, way, headers=SUPPORT).status_code == 200
    assert readable(PLAIN) == before
    assert "translator_model_state{" in before["/translator/metrics"]
    for path in ("/translator/metrics", "/translator/models"):
        assert readable(ADMIN)[path] != before_for_admin[path]


def test_the_only_name_sees_all_activity(fake_client):
    client = fake_client(api_keys=[{"name": "shop", "key": key} for key in ("old", "new")])
    client.environ_base["HTTP_X_API_KEY"] = "new"
    client.post("/translator/translate", json=[{"src": "hello"}])
    assert client.get("/translator/models").json[0]["translated"] == 1
    assert "translator_tokens_total{" in client.get("/translator/metrics").text


@pytest.mark.parametrize("way", ["document", "libre file"])
def test_one_teams_files_leave_a_place_to_another(teams, monkeypatch, way):
    monkeypatch.setattr(documents, "MAX_BYTES", 14 * documents.MIN_DOCUMENT_BYTES)
    client = teams()
    assert [translate(client, way).status_code for _ in range(8)] == [200] * 7 + [429]
    assert usage(client)["characters"] == 70
    assert translate(client, way, headers=SUPPORT).status_code == 200


def test_one_teams_crowd_leaves_a_slot_and_a_turn_to_another(teams, world, pool):
    client = teams({"max_concurrent_requests": 8})
    app = client.application
    translate(client)
    world.batches.clear()
    world.decoding.clear()

    def bulk(job):
        items = [{"src": f"Bulk {job} line {line}.", **PAIR} for line in range(100)]
        return app.test_client().post(WAYS["opennmt"][0], json=items, headers=SHOP)

    def queued():
        waiting = client.get("/translator/models", headers=ADMIN).json[0]["queued"]
        return waiting + sum(map(len, world.batches))

    jobs = [pool.submit(bulk, job) for job in range(6)]
    wait_until(lambda: queued() == 600)
    assert bulk(6).json["code"] == "overloaded"
    items = [{"src": f"Other line {line}.", **PAIR} for line in range(100)]
    jobs.append(pool.submit(client.post, WAYS["opennmt"][0], json=items, headers=SUPPORT))
    wait_until(lambda: queued() == 700)
    world.decoding.set()
    assert [job.result(30).status_code for job in jobs] == [200] * 7
    # If requests took turns instead of keys, the other team would end among the last.
    order = [text for batch in world.batches for text in batch]
    assert max(place for place, text in enumerate(order) if text.startswith("Other")) < 400
