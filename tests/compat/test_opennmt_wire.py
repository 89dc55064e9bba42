"""Replays recordings of OpenNMT-py's server.

A case whose verdict is "contract" must get the recorded answer. Each "bug" and "quirk", and each
deliberate difference from the contract, must get the answer that `wire-answers.json` has for it.
"""

import json
import re
import shutil
import sys
from contextlib import ExitStack, closing

import pytest

from tests.support import opennmt, opennmt_hooks
from tests.support.opennmt import CT2, DATA, altered, needs_torch, recorded, write_config
from translator_server import TranslationServer
from translator_server.models.backend import LocalBackend
from translator_server.models.loader import Loader
from translator_server.web.app import build_app

own_cache = opennmt.own_cache
pytestmark = pytest.mark.slow

RUNS = recorded("wire.json")["runs"]
ANSWERS = recorded("wire-answers.json")
CHECKPOINT = DATA / "transformer" / "model.pt"
SCORE_TOLERANCE = 0.001


@pytest.fixture
def models_root(tmp_path, monkeypatch):
    """Rebuilds the folder that the recordings were made in, and `../run` beside it."""
    root = tmp_path / "models"
    for name in ("transformer", "transformer_ct2", "lstm"):
        shutil.copytree(DATA / name, root / name)
    # The Transformer that 2.3.0 trained was not kept. Its LSTM for the same task stands in.
    shutil.copytree(DATA / "old23_lstm", root / "old23_transformer")
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "broken.pt").write_text("text")
    for name in ("trunc.pt", "later.pt"):
        (tmp_path / "run" / name).write_bytes(CHECKPOINT.read_bytes()[:100_000])
    monkeypatch.chdir(root)
    monkeypatch.setitem(sys.modules, "myhooks", opennmt_hooks)
    return root


@pytest.fixture
def client_for(models_root):
    with ExitStack() as stack:

        def start(models, **keys):
            if any(model.get("model") == "../run/align.pt" for model in models):
                path = models_root.parent / "run" / "align.pt"
                altered("transformer/model.pt", path, align_by_the_last_layer)
            # The recordings were made without a GPU.
            backend = LocalBackend(Loader(gpu_count=lambda: 0))
            server = stack.enter_context(closing(TranslationServer(backend)))
            server.start(write_config(models_root, models, models_root=".", **keys))
            return build_app(server, "/translator").test_client()

        yield start


def align_by_the_last_layer(checkpoint):
    checkpoint["opt"].alignment_layer = -1


def send(client, case):
    if case["name"] == "request after failed load, file since repaired":
        shutil.copy(CHECKPOINT, "../run/later.pt")
    body = json.dumps(case["request"]) if "request" in case else case.get("request_raw", "")
    return client.open(
        case["path"],
        method=case["method"],
        data=body.encode("latin-1" if case["name"] == "latin-1 body" else "utf-8"),
        content_type=case.get("request_content_type", "application/json"),
    )


def assert_as_recorded(case, reply):
    old = case.get("body")
    assert reply.status_code == case["status"]
    if case["path"].endswith("/translate") and old:
        assert [len(rank) for rank in reply.json] == [len(rank) for rank in old]
        # Lower ranks may differ: see "Defaults and scores" in docs/migrating.md.
        for ours, theirs in zip(reply.json[0], old[0], strict=True):
            assert_equal({key: ours[key] for key in ours.keys() - {"warnings"}}, theirs)
    elif case["path"].endswith("/models"):
        for ours, theirs in zip(reply.json, old, strict=True):
            assert {key: ours[key] for key in theirs} == theirs
    elif old:
        assert reply.json == old


def assert_as_pinned(answer, reply):
    assert reply.status_code == answer["status"]
    body = reply.json
    if "keys" in answer:
        body = [{key: model[key] for key in answer["keys"]} for model in body]
    assert_equal(body, answer["body"])


def assert_equal(found, expected, key=None):
    """Compare JSON exactly, but for the last digits of scores. "…" stands for any text."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_equal(found[name], expected[name], name)
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for one, other in zip(found, expected, strict=True):
            assert_equal(one, other, key)
    elif key == "pred_score":
        assert found == pytest.approx(expected, abs=SCORE_TOLERANCE)
    elif key == "align_score":
        for one, other in zip(word_scores(found), word_scores(expected), strict=True):
            assert one == pytest.approx(other, abs=SCORE_TOLERANCE)
    elif isinstance(expected, str) and "…" in expected:
        assert re.fullmatch(".+".join(map(re.escape, expected.split("…"))), str(found))
    else:
        assert found == expected


def word_scores(text):
    """Read "0-0.95 1-0.6". OpenNMT-py lists one word's scores in no fixed order."""
    pairs = (pair.split("-", 1) for pair in text.split())
    return sorted((int(word), float(score)) for word, score in pairs)


@pytest.mark.parametrize("number", [0, *(pytest.param(n, marks=needs_torch) for n in (1, 2, 3))])
def test_replay(client_for, number):
    """The cases of a run share one server, and depend on their order."""
    run, answers = RUNS[number], ANSWERS[number]
    client = client_for(run["conf"]["models"])
    failures = []
    for case in run["cases"]:
        reply = send(client, case)
        try:
            if case["verdict"] == "contract" and case["name"] not in answers:
                assert_as_recorded(case, reply)
            else:
                assert_as_pinned(answers[case["name"]], reply)
        except AssertionError as error:
            failures.append(f"{case['name']}: {error}\n{reply.text:.500}")
    assert not failures, "\n".join(failures)
    assert answers.keys() <= {case["name"] for case in run["cases"]}


@pytest.mark.parametrize("name", ["unload unknown", "clone unknown id"])
def test_legacy_status_codes_bring_back_the_old_errors(client_for, name):
    case = next(case for case in RUNS[0]["cases"] if case["name"] == name)
    reply = send(client_for([CT2], legacy_status_codes=True), case)
    assert reply.status_code == 200
    assert all(str(reply.json[key]).startswith(str(old)) for key, old in case["body"].items())
