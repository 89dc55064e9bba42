"""OpenNMT's routes and the admin routes, on the stand-in engine."""

import json

import pytest

TRANSLATE = "/translator/translate"
HELLO = [{"src": "hello"}]


def texts(reply):
    return [[entry["tgt"] for entry in rank] for rank in reply.json]


def test_mixed_ids_names_and_ranks(fake_client, world):
    (world.folder / "two").write_text("zwei")
    client = fake_client({"model": "one"}, {"model": "two", "name": "a/b", "opt": {"n_best": 2}})
    items = [
        {"id": "1", "src": "x"},
        {"id": 0.0, "src": "y"},
        {"src": "z"},
        {"id": "a/b", "src": ""},
    ]
    reply = client.post(TRANSLATE, json=items)
    assert texts(reply) == [["x zwei", "y", "z zwei", ""]] * 2
    assert reply.json[1][:2] == [
        {"src": "x", "tgt": "x zwei", "n_best": 2, "pred_score": -2.0},
        {"src": "y", "tgt": "y", "n_best": 1, "pred_score": -1.0},
    ]
    assert client.post("/translator/unload_model/a/b").json == {"model_id": 1, "status": "ok"}


def test_an_items_keys_match_in_any_letter_case(fake_client, world):
    (world.folder / "two").write_text("zwei")
    client = fake_client({"model": "one"}, {"model": "two", "source": "en", "target": "de"})
    items = [{"Src": "x", "ID": 1}, {"src": "y", "Target": "de"}, {"src": "z", "id": 0, "ID": 1}]
    assert texts(client.post(TRANSLATE, json=items)) == [["x zwei", "y zwei", "z"]]


def test_a_pivot_goes_through_english(fake_client, world):
    (world.folder / "there").write_text("english")
    (world.folder / "on").write_text("french")
    client = fake_client(
        {"model": "there", "source": "de", "target": "en"},
        {"model": "on", "source": "en", "target": "fr"},
    )
    items = [{"src": "x", "source": "de", "target": target} for target in ("fr", "en", "de")]
    reply = client.post(TRANSLATE, json=items)
    assert texts(reply) == [["x english french", "x english", "x"]]
    assert reply.json[0][0]["pred_score"] == -2.0


def test_an_items_other_keys_and_a_source_for_its_hooks_are_accepted(fake_client):
    reply = fake_client().post(TRANSLATE, json={"src": "fünf", "source": 7, "feats": []})
    assert texts(reply) == [["fünf"]]


@pytest.mark.parametrize(
    ("root", "items", "content_type"),
    [
        pytest.param("/translator", [{"src": "a", "feats": []}], "application/json", id="Trados"),
        pytest.param("/translator", [{"src": "a"}], "application/json", id="OpenNMTClient"),
        pytest.param(
            "/translator-backend",
            [{"id": 0, "src": "a b ."}, {"id": 0, "src": "c"}],
            "application/json",
            id="nmt-wizard-docker",
        ),
        pytest.param("/translator", [{"id": 0, "src": "a"}], None, id="a script"),
    ],
)
def test_opennmt_clients(fake_client, root, items, content_type):
    client = fake_client(url_root=root)
    reply = client.post(f"{root}/translate", data=json.dumps(items), content_type=content_type)
    assert reply.status_code == 200
    assert [(entry["src"], entry["tgt"], entry["pred_score"]) for entry in reply.json[0]] == [
        (item["src"], item["src"], -1.0) for item in items
    ]


@pytest.mark.parametrize(("root", "path"), [("/", "/health"), ("a/b/", "/a/b/health")])
def test_any_url_root(fake_client, root, path):
    client = fake_client(url_root=root)
    assert client.get(path).json == {"status": "ok"}
    assert texts(client.post(path.replace("health", "translate"), json=HELLO)) == [["hello"]]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("POST", "/translate", "[{", 400, "JSON"),
        ("POST", "/translate", r'[{"src": "\ud83d"}]', 400, "JSON"),
        ("POST", "/translate", '["x"]', 400, "list of objects"),
        ("POST", "/translate", '[{"src": "x"}, {"src": 5}]', 400, "items[1].src"),
        ("POST", "/translate", '[{"src": "x", "id": true}]', 400, "id"),
        ("POST", "/translate", '[{"src": "x", "opt": {"beam_size": 999}}]', 400, "beam_size"),
        ("POST", "/translate", '[{"src": "x", "opt": {"beam_size": 13}}]', 400, "beam_size"),
        ("POST", "/translate", '[{"src": "x", "id": 9}]', 404, "No such model"),
        ("POST", "/translate", '[{"src": "poison"}]', 500, "engine"),
        pytest.param("POST", "/translate", json.dumps([{}] * 50_001), 413, "50000", id="items"),
        ("GET", "/translate", "", 405, "POST"),
        ("GET", "/nowhere", "", 404, "openapi.json"),
        ("GET", "/to_gpu/0", "", 409, "No GPU"),
        ("GET", "/to_gpu/0?device=x", "", 400, "device"),
        ("GET", "/to_cpu/0?stay=maybe", "", 400, "stay"),
        ("GET", "/to_gpu/0?device=", "", 400, "device"),
        ("POST", "/to_cpu/0?stay=", '{"stay": true}', 400, "stay"),
        ("POST", "/clone_model/0", '{"model": "/etc/passwd"}', 400, "model"),
        ("DELETE", "/models/0", "", 409, "not a clone"),
    ],
)
def test_errors_are_json_and_name_the_cause(fake_client, method, path, body, status, named):
    reply = fake_client().open(f"/translator{path}", method=method, data=body)
    assert (reply.status_code, reply.json["status"]) == (status, "error")
    assert named in reply.json["error"]
    assert reply.json["code"] and reply.headers["X-Request-Id"]


def test_legacy_status_codes(fake_client):
    client = fake_client(legacy_status_codes=True)
    reply = client.get("/translator/unload_model/9")
    assert (reply.status_code, reply.json["status"], reply.json["model_id"]) == (200, "error", 9)
    assert client.post(TRANSLATE, json=[{"src": "poison"}]).status_code == 200
    assert client.post(TRANSLATE, data="[").status_code == 400
