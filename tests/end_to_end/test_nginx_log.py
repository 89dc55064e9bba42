"""The shipped nginx config, on real nginx: who gets in, and what its logs hold."""

import re
import shutil
from contextlib import contextmanager

import pytest

from benchmarks.servers import free_port, running, translator_server
from tests.support.protocol_servers import AEPFEL, APPLES, tiny
from tests.support.stand_in import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")

SHIPPED = (ROOT / "deploy/nginx.conf").read_text()
BARE = "server { listen 127.0.0.1:8080; location / { proxy_pass http://127.0.0.1:5000; } }"


@contextmanager
def nginx(config, server, folder):
    """Like a distribution's nginx, this has logs of its own around the included config."""
    port = free_port()
    config = re.sub(
        r":(5000|8080)", lambda m: f":{server.port if m[1] == '5000' else port}", config
    )
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log info;"
        f"events {{}} http {{ access_log {folder}/access.log; {temporary}\n"
        f"{config.replace('/var/log/nginx', str(folder))} }}"
    )
    command = ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]
    with running(command, port, "/translator/ready") as proxy:
        yield proxy


@pytest.fixture(scope="module")
def server():
    config = {"models": [tiny("en", "de")], "allowed_hosts": ["translate.example.org"]}
    with translator_server(config) as started:
        yield started


@pytest.mark.parametrize(
    ("host", "status"),
    [("translate.example.org", 200), ("192.0.2.7:8080", 200), ("rebound.example.org", 403)],
)
def test_a_keyless_server_answers_to_its_listed_domain(server, tmp_path, host, status):
    headers = {"Host": host, "Origin": f"https://{host}"}
    with nginx(SHIPPED, server, tmp_path) as proxy:
        assert proxy.call("GET", "/", headers={"Host": host}).status == status
        reply = proxy.call("POST", "/translator/translate", [{"src": APPLES}], headers)
    assert reply.status == status
    assert (AEPFEL if status == 200 else "allowed_hosts") in str(reply.json)


@pytest.mark.parametrize("config", [SHIPPED, BARE], ids=["shipped", "bare"])
def test_no_admin_call_passes_without_a_key(server, tmp_path, config):
    with nginx(config, server, tmp_path) as proxy:
        assert proxy.call("GET", "/translator/unload_model/0").status == 403


def test_the_logs_hold_no_key_no_text_and_no_link(tmp_path):
    query = "/v2/translate?auth_key=SECRET&text=SECRET&source_lang=en&target_lang=de"
    link = "/download_file/SECRET.a.txt"
    headers = {"Referer": "http://localhost/SECRET", "Authorization": "Basic U0VDUkVUOng="}
    config = {"models": [tiny("en", "de")], "api_keys": ["SECRET"]}
    with translator_server(config) as server, nginx(SHIPPED, server, tmp_path) as proxy:
        replies = [proxy.call("GET", path, None, headers) for path in (query, link)]
        replies.append(proxy.call("POST", query, None, {"Content-Length": str(2**30)}))
        replies.append(proxy.call("GET", query + "a" * 10_000))
        server.process.terminate()
        server.process.wait()
        replies += [proxy.call("GET", path, None, headers) for path in (query, link)]
    assert [reply.status for reply in replies] == [200, 404, 413, 414, 502, 502]
    logged = "".join(path.read_text() for path in tmp_path.glob("*.log"))
    assert "SECRET" not in logged
    assert f"id={replies[0].headers['X-Request-Id']} client=127.0.0.1" in logged
    assert logged.count("status=502") == 2
