"""Replays recordings of OpenNMT-py's server: its contract holds, and its bugs are gone."""

import json
import sys
from contextlib import ExitStack, closing

import pytest

from tests.support import opennmt, opennmt_hooks
from tests.support.opennmt import CT2, DATA, recorded, write_config
from translator_server import create_app

own_cache = opennmt.own_cache

# Exchanges of the contract that we answer otherwise, with our status. See docs/migrating.md.
DELIBERATE = {
    "to_gpu no GPU ct2": 409,
    "POST unload": 200,
    "clone no body": 200,
    # Errors carry real status codes.
    "unload unknown": 404,
    "clone unknown id": 404,
}
REFUSED = {"ensemble, src/tgt tokenizers"}
# The fourth run needs a checkpoint that was not kept.
RUNS = recorded("wire.json")["runs"][:3]


def send(client, case):
    body = json.dumps(case["request"]) if "request" in case else case.get("request_raw", "")
    return client.open(
        case["path"],
        method=case["method"],
        data=body.encode("latin-1" if case["name"] == "latin-1 body" else "utf-8"),
        content_type=case.get("request_content_type", "application/json"),
    )


def assert_same(case, reply):
    old = case.get("body")
    assert reply.status_code == case["status"]
    if case["path"].endswith("/translate") and old:
        assert [len(rank) for rank in reply.json] == [len(rank) for rank in old]
        for ours, theirs in zip(reply.json[0], old[0], strict=True):
            assert ours.keys() - {"warnings"} == theirs.keys()
            assert ours["pred_score"] == pytest.approx(theirs["pred_score"], abs=0.001)
            assert all(ours[key] == theirs[key] for key in ("src", "tgt", "n_best"))
    elif case["path"].endswith("/models"):
        for ours, theirs in zip(reply.json, old, strict=True):
            assert {key: ours[key] for key in theirs} == theirs
    elif old:
        assert reply.json == old


def assert_mended(case, reply):
    assert reply.is_json
    if reply.status_code != 200:
        assert reply.json["status"] == "error" and reply.json["code"] != "internal_error"
    else:
        assert "error" not in reply.json
        assert rounded(reply.json) != rounded(case.get("body"))


def rounded(body):
    return json.loads(json.dumps(body), parse_float=lambda number: round(float(number), 2))


def judge(case, reply):
    if case["name"] in REFUSED:
        assert reply.status_code == 503
    elif case["name"] in DELIBERATE:
        assert reply.status_code == DELIBERATE[case["name"]] != case["status"]
    elif case["verdict"] == "contract":
        assert_same(case, reply)
    elif case["verdict"] == "bug":
        assert_mended(case, reply)


@pytest.fixture
def client_for(tmp_path, monkeypatch):
    monkeypatch.chdir(DATA)
    monkeypatch.setitem(sys.modules, "myhooks", opennmt_hooks)
    with ExitStack() as stack:

        def start(models, **keys):
            app = create_app(write_config(tmp_path, models, models_root=".", **keys))
            server = stack.enter_context(closing(app.extensions["translator_server"].server))
            for model in server.models.values():
                if model.config.load:
                    model.load()
            return app.test_client()

        yield start


@pytest.mark.parametrize("run", RUNS)
def test_replay(client_for, run):
    client, failures = client_for(run["conf"]["models"]), []
    for case in run["cases"]:
        try:
            judge(case, send(client, case))
        except AssertionError as error:
            failures.append(f"{case['name']}: {error}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", ["unload unknown", "clone unknown id"])
def test_legacy_status_codes_bring_back_the_old_errors(client_for, name):
    case = next(case for case in RUNS[0]["cases"] if case["name"] == name)
    reply = send(client_for([CT2], legacy_status_codes=True), case)
    assert reply.status_code == 200
    assert all(str(reply.json[key]).startswith(str(old)) for key, old in case["body"].items())
