"""The store on a disk that fails, beside another server, and across versions."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.stand_in import wait_until
from tests.web.test_glossaries import ask, create, dictionary, tgt
from translator_server.config.keys import Caller
from translator_server.errors import NotFoundError, QuotaExceededError
from translator_server.store import FILE_NAME, Store, database, glossaries, usage

pytest_plugins = ["tests.support.protocol_servers"]

SHOP = Caller("shop", is_named=True, characters_per_month=100)
PAIR = ("en", "de")
LARGE = {"name": "a"} | dictionary(entries="\n".join(f"{n}\tb" for n in range(5000)))


@pytest.fixture(autouse=True)
def no_delays(monkeypatch):
    monkeypatch.setattr(usage, "SAVE_SECONDS", 0.01)
    monkeypatch.setattr(glossaries, "RECHECK_SECONDS", 0)


@pytest.fixture
def start(stand_in, tmp_path):
    def start(data_dir=tmp_path):
        keys = [{"name": "shop", "key": "key", "characters_per_month": 20}]
        client = stand_in(data_dir=str(data_dir), api_keys=keys)
        client.environ_base["HTTP_X_API_KEY"] = "key"
        return client

    return start


@pytest.fixture
def pragmas(monkeypatch):
    """File modes do not stop root, so SQLite's own settings make its disk full or read-only."""
    settings = []
    connect = sqlite3.connect

    def connect_with_settings(*arguments, **options):
        connection = connect(*arguments, **options)
        for setting in settings:
            connection.execute(f"PRAGMA {setting}")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_settings)
    return settings


def query(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        return connection.execute(statement).fetchall()


def warning(client):
    return client.get("/translator/usage").json.get("warning", "")


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "full"), ("query_only = 1", "readonly")]
)
def test_a_disk_that_takes_no_write_stops_no_translation(start, pragmas, caplog, pragma, cause):
    stored = create(start())
    pragmas.append(pragma)
    client = start()
    for _ in range(2):
        refused = client.post("/v2/glossaries", json=LARGE)
        assert refused.status_code == 503
        assert cause in refused.json["message"] and "data_dir" in refused.json["message"]
    assert caplog.text.count("cannot be written") == 1
    assert "Korb" in tgt(client, stored)
    assert len(client.get("/v2/glossaries").json["glossaries"]) == 1
    pragmas.clear()
    assert client.post("/v2/glossaries", json=LARGE).status_code == 201


def test_usage_that_cannot_be_saved_holds_in_memory_and_is_saved_later(start, tmp_path):
    obstacle = tmp_path / "data"
    obstacle.touch()
    client = start(obstacle)
    assert [ask(client, None).status_code for _ in range(3)] == [200, 200, 429]
    wait_until(lambda: "cannot be written" in warning(client))
    assert client.post("/v2/glossaries", json=LARGE).status_code == 503
    obstacle.unlink()
    wait_until(lambda: not warning(client))
    assert query(obstacle, "SELECT name, characters, requests FROM usage") == [("shop", 18, 2)]


@pytest.mark.parametrize("cause", ["not a database", "newer version"])
def test_a_file_that_cannot_be_read_is_left_as_it_is(start, tmp_path, cause):
    path = tmp_path / FILE_NAME
    if cause == "newer version":
        query(tmp_path, "PRAGMA user_version = 99")
    else:
        path.write_text("Notes. " * 100)
    before = path.read_bytes()
    client = start()
    assert tgt(client, None) == "The cart. german"
    for reply in (ask(client, "an-id"), client.post("/v2/glossaries", json=LARGE)):
        assert reply.status_code == 503 and cause in reply.text
    wait_until(lambda: cause in warning(client))
    assert path.read_bytes() == before


def test_translation_goes_on_while_another_process_holds_the_lock(start, tmp_path):
    client = start()
    stored = create(client)
    assert "Korb" in tgt(client, stored)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "Korb" in tgt(client, stored)
    wait_until(lambda: query(tmp_path, "SELECT characters FROM usage") == [(18,)])


def test_two_fronts_share_glossaries_and_a_quota(tmp_path):
    with closing(Store(str(tmp_path))) as one, closing(Store(str(tmp_path))) as other:
        stored = one.glossaries.create(SHOP, "a", {PAIR: {"a": "b"}}).id
        assert other.glossaries.find(SHOP, stored).dictionaries[PAIR].terms == {"a": "b"}
        one.glossaries.replace(SHOP, stored, {PAIR: {"a": "c"}})
        assert other.glossaries.find(SHOP, stored).dictionaries[PAIR].terms == {"a": "c"}
        one.glossaries.delete(SHOP, stored)
        with pytest.raises(NotFoundError):
            other.glossaries.find(SHOP, stored)
        assert query(tmp_path, "SELECT * FROM dictionaries") == []

        one.usage.reserve(SHOP, 60).spend()
        other.usage.reserve(SHOP, 30).spend()
        wait_until(lambda: other.usage.totals(other.usage.month())["shop"] == (90, 2))
        with pytest.raises(QuotaExceededError):
            other.usage.reserve(SHOP, 11)


def test_only_the_glossaries_used_last_stay_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(glossaries, "_MAX_KEPT_BYTES", 1500)
    store = Store(str(tmp_path)).glossaries
    ids = [store.create(SHOP, "a", {PAIR: {"a": "b"}}).id for _ in range(3)]
    first, second, again, _ = (store.find(SHOP, ids[number]) for number in (0, 1, 0, 2))
    assert first is again is store.find(SHOP, ids[0])
    assert second is not store.find(SHOP, ids[1])


def test_a_migration_runs_once_and_keeps_the_data(tmp_path, monkeypatch):
    store = Store(str(tmp_path)).glossaries
    stored = store.create(SHOP, "a", {PAIR: {"a": "b"}})
    steps = (*database.MIGRATIONS, ("ALTER TABLE glossaries ADD COLUMN note TEXT",))
    monkeypatch.setattr(database, "MIGRATIONS", steps)
    store = Store(str(tmp_path)).glossaries
    assert store.describe_all(SHOP) == store.describe_all(SHOP) == [stored]
    assert query(tmp_path, "PRAGMA user_version") == [(len(steps),)]
    assert query(tmp_path, "SELECT note FROM glossaries") == [(None,)]
