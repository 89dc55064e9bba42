"""What the store keeps when the real server is killed, or stopped."""

import contextlib
import http.client
import os
import signal
import sqlite3
import time

from benchmarks.servers import translator_server
from tests.support.protocol_servers import tiny
from tests.support.stand_in import wait_until

SHOP = {"X-API-Key": "shop-secret"}
ENTRIES = "\n".join(f"term {number}\tBegriff {number}" for number in range(3000))
GLOSSARY = {"name": "a", "source_lang": "en", "target_lang": "de", "entries": ENTRIES}
# Usage that is older than this has to survive a kill.
LOST_SECONDS = 3


def test_a_kill_during_writes_loses_nothing_that_was_answered(tmp_path, pool):
    keys = [{"name": "shop", "key": "shop-secret"}]
    config = {"models": [tiny("en", "de")], "api_keys": keys, "data_dir": str(tmp_path)}
    stored, translated_at = [], []

    def store(server):
        reply = server.call("POST", "/v2/glossaries", GLOSSARY, SHOP)
        stored.append(reply.json["glossary_id"])

    def translate(server):
        assert server.call("POST", "/translator/translate", {"src": "five"}, SHOP).status == 200
        translated_at.append(time.monotonic())

    def until_killed(action, server):
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                action(server)
                time.sleep(0.02)

    def requests(server):
        return server.call("GET", "/translator/usage", headers=SHOP).json["requests"]

    with translator_server(config) as server:
        processes = server.process_ids()
        clients = [pool.submit(until_killed, each, server) for each in (store, store, translate)]
        wait_until(lambda: translated_at and time.monotonic() > translated_at[0] + LOST_SECONDS + 1)
        # The journal exists only while a write is under way.
        wait_until((tmp_path / "store.sqlite3-journal").exists)
        for pid in processes:
            os.kill(pid, signal.SIGKILL)
        killed = time.monotonic()
        for client in clients:
            client.result(30)

    with translator_server(config) as server:
        listed = server.call("GET", "/v2/glossaries", headers=SHOP).json["glossaries"]
        assert stored and set(stored) <= {each["glossary_id"] for each in listed}
        for each in listed[-3:]:
            path = f"/v2/glossaries/{each['glossary_id']}/entries"
            assert server.call("GET", path, headers=SHOP).body.decode() == ENTRIES
        counted = requests(server)
        assert sum(at < killed - LOST_SECONDS for at in translated_at) <= counted
        assert counted <= len(translated_at) + 1
        translate(server)
    with translator_server(config) as server:
        assert requests(server) == counted + 1
    with contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite3")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
