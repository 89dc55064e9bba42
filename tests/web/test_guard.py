"""The guard in front of every route: limits, deadlines, keys, CORS, logs and metrics."""

import io
import json
import logging
import shutil
import subprocess
import threading

import pytest
from flask import request
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.stand_in import wait_until
from translator_server.web.context import service
from translator_server.web.protocols import libretranslate, opennmt
from translator_server.web.wire_protocol import Endpoint

TRANSLATE = "/translator/translate"
HELLO = [{"src": "hello"}]


def test_overload_is_refused_while_probes_and_admin_calls_answer(fake_client, world, pool):
    client = fake_client(limits={"max_concurrent_requests": 1})
    world.decoding.clear()
    held = pool.submit(client.application.test_client().post, TRANSLATE, json=HELLO)
    wait_until(lambda: world.batches)
    refused = client.post(TRANSLATE, json=HELLO)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    for path in ("health", "ready", "metrics", "models", "load_model/0"):
        assert client.get(f"/translator/{path}").status_code == 200
    world.decoding.set()
    assert held.result().status_code == client.post(TRANSLATE, json=HELLO).status_code == 200


def test_the_waiting_text_is_bounded_but_a_line_still_fits(fake_client, world, pool):
    app = fake_client(limits={"max_body_bytes": 20_000}).application
    world.decoding.clear()

    def queued():
        return app.test_client().get("/translator/models").json[0]["queued"]

    def post(size):
        return app.test_client().post(TRANSLATE, json=[{"src": "x" * size}]).status_code

    def waiting():
        return queued() + sum(len(batch) for batch in world.batches)

    held = [pool.submit(post, size) for size in (19_000, 19_001, 19_002, 19_003)]
    wait_until(lambda: waiting() == 4)
    assert (post(19_000), post(21_000)) == (429, 413)
    held.append(pool.submit(post, 10))
    wait_until(lambda: waiting() == 5)
    world.decoding.set()
    assert [each.result() for each in held] == [200] * 5
    assert post(19_000) == 200


def test_deadlines(fake_client, world):
    client = fake_client(limits={"request_timeout": 0.3})
    world.decoding.clear()
    for timeout, status, named in [("0.05", 504, "deadline"), ("nan", 400, "X-Request-Timeout")]:
        reply = client.post(TRANSLATE, json=HELLO, headers={"X-Request-Timeout": timeout})
        assert (reply.status_code, named in reply.json["error"]) == (status, True)
    assert "request_timeout" in client.post(TRANSLATE, json=HELLO).json["error"]


def test_past_the_grace_period_a_request_still_gets_an_answer(fake_client, world, pool):
    client = fake_client()
    world.decoding.clear()
    held = pool.submit(client.application.test_client().post, TRANSLATE, json=HELLO)
    wait_until(lambda: world.batches)
    service(client.application).admission.drain(grace=0)
    assert held.result().status_code == client.post(TRANSLATE, json=HELLO).status_code == 503
    probes = [client.get(f"/translator/{path}").status_code for path in ("ready", "health")]
    assert probes == [503, 200]


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("health", {}, 200),
        ("ready", {}, 200),
        ("models", {}, 401),
        ("metrics", {"X-API-Key": "wröng"}, 403),
        ("models", {"X-API-Key": "user"}, 200),
        ("models", {"Authorization": "bearer root"}, 200),
        ("unload_model/0", {}, 401),
        ("unload_model/0", {"X-API-Key": "user"}, 403),
        ("unload_model/0", {"X-API-Key": "root", "X-Forwarded-For": "192.0.2.1"}, 200),
    ],
)
def test_keys(fake_client, path, headers, status):
    client = fake_client(api_keys=["user"], admin_keys=["root"])
    assert client.get(f"/translator/{path}", headers=headers).status_code == status
    assert client.post(TRANSLATE, json=HELLO).status_code == 401


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("key", ["schlüssel", "voilà"])
def test_a_key_may_have_any_letters(fake_client, key, encoding):
    client = fake_client(api_keys=[key])
    sent = key.encode(encoding).decode("latin-1")
    for headers in ({"X-API-Key": sent}, {"Authorization": f"Bearer {sent}"}):
        assert client.get("/translator/models", headers=headers).status_code == 200


def test_callers_with_no_key_use_up_nothing_of_those_who_have_one(fake_client, pool):
    """Under another WSGI server, the guard itself reads the bodies, and waits for them."""
    limits = {"max_concurrent_requests": 1, "max_body_bytes": 40_000}
    app = fake_client(api_keys=["user"], limits=limits).application
    stalling = threading.Semaphore(0)
    go_on = threading.Event()

    class Stalls(io.BytesIO):
        def readinto(self, buffer):
            if self.tell() == 10:
                stalling.release()
                go_on.wait(30)
            return super().readinto(memoryview(buffer)[:10])

    def post(**arguments):
        return app.test_client().post("/translate", **arguments).status_code

    strangers = [pool.submit(post, input_stream=Stalls(b" " * 16_000)) for _ in range(8)]
    assert all(stalling.acquire(timeout=30) for _ in strangers)
    fields = {"q": "x" * 20_000, "target": "de"}
    assert post(json=fields, headers={"X-API-Key": "user"}) == 200
    assert post(json=fields | {"api_key": "user"}) == 200
    go_on.set()
    assert [each.result() for each in strangers] == [403] * 8


def test_a_link_needs_no_key_but_refuses_a_wrong_one(fake_client):
    client = fake_client(api_keys=["user"])
    link = Endpoint(libretranslate.protocol, lambda: "", ["GET"], "/link", "link")
    link.add_to(client.application, "")
    for key, status in [("", 200), ("user", 200), ("wrong", 403)]:
        assert client.get("/link", headers={"X-API-Key": key}).status_code == status
        assert client.get(f"/link?api_key={key}").status_code == status


def test_a_route_may_declare_its_own_body_limit(fake_client):
    client = fake_client(limits={"max_body_bytes": 20_000, "memory_mb": 200_000})
    # Any whole number of `limits` can stand for a route's own.

    def size():
        return {"size": len(request.get_data())}

    upload = Endpoint(opennmt.protocol, size, ["POST"], "/upload", "translate", "memory_mb")
    upload.add_to(client.application, "")
    assert client.post("/upload", data=b"x" * 200_000).json == {"size": 200_000}
    refused = client.post("/upload", data=b"x" * 200_001)
    assert refused.status_code == 413 and "limits.memory_mb" in refused.json["error"]


@pytest.mark.parametrize(
    ("address", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {"Host": "[::1]:5000"}, 200),
        ("127.0.0.1", {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 200),
        ("192.0.2.1", {}, 403),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, 403),
        ("127.0.0.1", {"Forwarded": "for=192.0.2.1"}, 403),
        *[
            ("127.0.0.1", {name: "192.0.2.1"}, 403)
            for name in [
                "True-Client-IP",
                "X-Client-IP",
                "X-Real-IP",
                "Fly-Client-IP",
                "CF-Ray",
                "Via",
            ]
        ],
        ("127.0.0.1", {"Host": "localhost.example.org"}, 403),
        ("127.0.0.1", {"Origin": "http://localhost:8000"}, 403),
        ("127.0.0.1", {"Origin": "null"}, 403),
        ("127.0.0.1", {"Referer": "https://example.org/"}, 403),
        ("127.0.0.1", {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_admin_keys_only_a_direct_local_caller_is_one(
    fake_client, address, headers, status
):
    client = fake_client(cors_origins=["*"], allowed_hosts=["localhost.example.org"])
    client.environ_base["REMOTE_ADDR"] = address
    reply = client.get("/translator/unload_model/0", headers=headers)
    assert reply.status_code == status
    assert status == 200 or "admin_keys" in reply.json["error"]
    assert client.post(TRANSLATE, json=HELLO, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [([], None), (["https://b.example"], None), (["https://a.example/"], "https://a.example")],
)
def test_cors(fake_client, origins, allowed):
    client = fake_client(cors_origins=origins, api_keys=["user"])
    for method, status in [("OPTIONS", 200), ("POST", 401)]:
        reply = client.open(TRANSLATE, method=method, headers={"Origin": "https://a.example"})
        assert reply.status_code == status
        assert reply.headers.get("Access-Control-Allow-Origin") == allowed


def test_logs_and_metrics_hold_no_key_no_text_and_no_label_of_a_caller(fake_client, caplog):
    client = fake_client(api_keys=["SECRET"], admin_keys=["SECRET"])
    client.environ_base["HTTP_X_API_KEY"] = "SECRET"
    with caplog.at_level(logging.DEBUG, "translator_server"):
        clone = client.post("/translator/clone_model/0").json["model_id"]
        for item in ({"id": clone}, {"id": "SECRET"}, {"src": "SECRET poison"}):
            client.post(f"{TRANSLATE}?key=SECRET", json=[{"src": "SECRET", **item}])
        client.open("/SECRET", method="SECRET")
        reply = client.get("/translator/metrics", headers={"X-Request-Id": "mine-1"})
    lines = [record.fields for record in caplog.records if record.msg == "request"]
    assert [line["status"] for line in lines] == [200, 200, 404, 500, 404, 200]
    assert lines[-1]["id"] == reply.headers["X-Request-Id"] == "mine-1"
    assert "SECRET" not in f"{lines}{caplog.text}{reply.text}"
    for series in (
        'errors_total{code="engine_failed",model="first",route="/translator/translate"}',
        'requests_total{model="first",route="/translator/translate",status="200"}',
        'tokens_total{model="first",side="target"}',
        'model_state{model="first",state="unloaded"} 0.0',
        "clones 1.0",
    ):
        assert f"translator_{series}" in reply.text


def test_each_model_of_a_request_counts_its_own_tokens(fake_client):
    client = fake_client({"model": "one", "name": "counts-a"}, {"model": "two", "name": "counts-b"})
    texts = [(0, "red green"), (1, "blue"), (0, "black white grey")]
    reply = client.post(TRANSLATE, json=[{"id": model, "src": src} for model, src in texts])
    assert [entry["src"] for entry in reply.json[0]] == [src for _, src in texts]
    scraped = client.get("/translator/metrics").text
    assert 'translator_tokens_total{model="counts-a",side="source"} 5.0' in scraped
    assert 'translator_tokens_total{model="counts-b",side="source"} 1.0' in scraped


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(fake_client):
    client = fake_client()
    client.post(TRANSLATE, json=HELLO)
    scraped = client.get("/translator/metrics").data
    checked = subprocess.run(["promtool", "check", "metrics"], input=scraped, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


KEYS = "id src ref source target format glossary opt beam_size n_best gpu timeout q text model"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=9),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
ITEMS = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2).map(
    lambda fields: {"src": "hello", "q": "hello", "text": ["hello"], "target": "de", **fields}
)
HEADERS = "Authorization X-API-Key X-Request-Id X-Request-Timeout Origin Referer Content-Type Host"


def test_malformed_requests_never_give_a_server_error_or_a_page(fake_client):
    model = {"model": "one", "source": "en", "target": "de", "text": "document"}
    client = fake_client(model, cors_origins=["*"])
    routes = [
        (method, rule.rule)
        for rule in client.application.url_map.iter_rules()
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
        if rule.rule != "/"
    ]

    @settings(
        max_examples=800, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(
        st.sampled_from(routes),
        st.just("0") | st.text(st.characters(codec="utf-8"), max_size=6) | st.integers().map(str),
        st.binary(max_size=20) | (VALUES | ITEMS).map(json.dumps),
        st.dictionaries(
            st.sampled_from(HEADERS.split()),
            st.text(st.characters(min_codepoint=32, max_codepoint=255), max_size=12),
            max_size=2,
        ),
    )
    def send(route, model, body, headers):
        path = route[1].replace("<path:model>", model)
        with client.open(path, method=route[0], data=body, headers=headers) as reply:
            assert reply.status_code < 500 or "X-Request-Timeout" in headers, reply.text
            assert reply.mimetype != "text/html"

    send()
