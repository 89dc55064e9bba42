"""Who may call, on every route. tests/end_to_end/test_sites.py does the same in Chromium."""

import re

import pytest
from werkzeug.test import create_environ

from translator_server.config.schema import Config
from translator_server.errors import ForbiddenError
from translator_server.web import access
from translator_server.web.guard import screen

TRANSLATE, UNLOAD = "/translator/translate", "/translator/unload_model/0"
HELLO = [{"src": "hello"}]
PROBES = {"/health", "/translator/health", "/translator/ready"}
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def routes(client):
    return [
        (method, re.sub(r"<any.*>", "main.js", rule.rule))
        for rule in client.application.url_map.iter_rules()
        for method in rule.methods
    ]


@pytest.mark.parametrize("keys", [{}, {"admin_keys": ["root"]}])
@pytest.mark.parametrize(
    ("headers", "remedy"),
    [({"Host": "rebound.example:5000"}, "allowed_hosts"), ({"Origin": "null"}, "cors_origins")],
)
def test_every_route_but_the_probes_refuses_another_site(fake_client, keys, headers, remedy):
    client = fake_client(**keys)
    for method, path in routes(client):
        reply = client.open(path, method=method, headers=headers)
        assert reply.status_code == (200 if path in PROBES else 403), (method, path)
        assert path in PROBES or method == "HEAD" or remedy in reply.text


def test_a_foreign_site_is_refused_before_its_body_arrives(fake_client):
    head = create_environ("/v2/document", "http://rebound.example", method="POST")
    with pytest.raises(ForbiddenError, match="allowed_hosts"):
        screen(fake_client().application, head)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("192.0.2.7:5000", "[2001:db8::1]:5000", "[::ffff:192.0.2.7]")],
        *[(host, 200) for host in ("mt_1:5000", "a.localhost", "host.docker.internal", "a.b.svc")],
        *[(host, 200) for host in ("mt.b.svc.cluster.local.", "Listed.Example:8443")],
        *[(host, 403) for host in ("a.listed.example", "localhost.example", "127.0.0.1.example")],
        *[(host, 403) for host in ("a.notlocal", "a.example.")],
    ],
)
def test_host_names(fake_client, host, status):
    client = fake_client(allowed_hosts=["listed.example"])
    client.environ_base["REMOTE_ADDR"] = "192.0.2.1"
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert client.get("/", headers={"Host": host}).status_code == status
    assert client.post(TRANSLATE, json=HELLO, headers=headers).status_code == status
    assert client.post(UNLOAD, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://app.example", "Sec-Fetch-Site": "cross-site"}, 200),
        ({"Origin": "moz-extension://1-2"}, 200),
        ({"Origin": "safari-web-extension://1-2"}, 200),
        ({"User-Agent": FIREFOX}, 200),
        # These two come through a proxy that replaces Host.
        ({"Origin": "http://listed.example"}, 200),
        ({"Origin": "http://localhost:8080", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:8080"}, 403),
        ({"Origin": "http://listed.example:81"}, 403),
        ({"Origin": "https://localhost", "Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "https://app.example.evil.example"}, 403),
        ({"Origin": "https://my-extension.example"}, 403),
        ({"Referer": "https://evil.example/http://localhost"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_origins(fake_client, headers, status):
    client = fake_client(allowed_hosts=["listed.example"], cors_origins=["https://app.example"])
    assert client.post(TRANSLATE, json=HELLO, headers=headers).status_code == status


def test_a_key_is_enough_under_any_name_and_from_any_page(fake_client):
    client = fake_client(api_keys=["user"])
    headers = {"Host": "mt.example", "Origin": "https://app.example", "X-API-Key": "user"}
    assert client.post(TRANSLATE, json=HELLO, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"User-Agent": "curl/8.5.0"}, 200),
        ({"User-Agent": "Mozilla/5.0 (Windows NT; Windows NT 10.0) WindowsPowerShell/5.1"}, 200),
        ({"User-Agent": FIREFOX, "Sec-Fetch-Site": "none"}, 200),
        ({"User-Agent": FIREFOX, "Referer": "http://0.0.0.0:5000/"}, 200),
        ({"User-Agent": FIREFOX}, 403),
        ({"User-Agent": FIREFOX, "Sec-Fetch-Site": "none", "Sec-Purpose": "prefetch"}, 403),
    ],
)
def test_a_browser_has_to_say_where_a_get_that_acts_comes_from(fake_client, headers, status):
    client = fake_client({"model": "one", "source": "en", "target": "de"})
    for path in (UNLOAD, "/v2/translate?text=a&source_lang=en&target_lang=de"):
        assert client.get(path, headers={"Host": "0.0.0.0:5000", **headers}).status_code == status


def test_head_does_not_act(fake_client):
    client = fake_client({"model": "one", "load": True})
    for path in (UNLOAD, "/translator/to_cpu/0", "/v2/translate"):
        reply = client.head(path)
        assert (reply.status_code, reply.headers["Allow"]) == (405, "GET, OPTIONS, POST")
    assert client.get("/translator/models").json[0]["loaded"]
    assert client.head("/translator/health").status_code == 200


def test_api_keys_alone_close_the_admin_routes(fake_client):
    client = fake_client(api_keys=["user"])
    for path in (UNLOAD, "/translator/clone_model/0", "/translator/reload"):
        for headers, status in [({}, 401), ({"X-API-Key": "user"}, 403)]:
            reply = client.post(path, headers=headers)
            assert (reply.status_code, "admin_keys" in reply.json["error"]) == (status, True)


@pytest.mark.parametrize(
    ("address", "keys", "warns"),
    [
        ("0.0.0.0", {}, True),
        ("::", {"admin_keys": ["root"]}, True),
        ("192.0.2.1", {}, True),
        ("0.0.0.0", {"api_keys": ["user"]}, False),
        ("127.0.0.1", {}, False),
        ("::1", {}, False),
    ],
)
def test_a_keyless_server_beyond_loopback_says_so(caplog, address, keys, warns):
    access.warn_if_open(Config(models=(), **keys), address)
    assert ("has no API key" in caplog.text) == warns
