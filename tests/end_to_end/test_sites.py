"""What other sites can do to a keyless server, in Chromium.

Every server here is on loopback. The browser resolves "translator" and names under ".test" to it,
and sends those no `Sec-Fetch-*` header, as it sends none to a LAN address.
"""

import json
import threading

import pytest
from werkzeug import Response
from werkzeug.serving import make_server

from benchmarks.servers import translator_server
from tests.support.browser import expect, show, translates
from tests.support.protocol_servers import AEPFEL, APPLES, tiny

pytest_plugins = ["tests.support.browser"]

UNLOAD = "/translator/unload_model/0"
GLOSSARY = {"name": "Planted", "source_lang": "en", "target_lang": "de", "entries": "a\tb"}
TRANSLATE = f"""async (server) => {{
    const body = JSON.stringify({{src: "{APPLES}"}});
    const options = {{method: "POST", body, headers: {{"Content-Type": "application/json"}}}};
    return (await (await fetch(`${{server}}/translator/translate`, options)).json())[0][0].tgt;
}}"""


@pytest.fixture(scope="module")
def site():
    """The port of a site whose page sends no referrer."""
    page = Response("<body>", mimetype="text/html", headers={"Referrer-Policy": "no-referrer"})
    started = make_server("127.0.0.1", 0, page, threaded=True)
    threading.Thread(target=started.serve_forever).start()
    yield started.port
    started.shutdown()
    started.server_close()


@pytest.fixture(scope="module")
def server(site, tmp_path_factory):
    config = {
        "models": [tiny("en", "de")],
        "cors_origins": [f"http://chosen.test:{site}"],
        "data_dir": str(tmp_path_factory.mktemp("data")),
    }
    with translator_server(config, env={"TRANSLATOR_ALLOWED_HOSTS": "listed.test"}) as started:
        yield started


@pytest.fixture
def visitor(browser, server):
    assert server.call("GET", "/translator/load_model/0").status == 200
    with browser.new_context() as context:
        yield context.new_page()


def is_loaded(server):
    return server.call("GET", "/translator/models").json[0]["loaded"]


def answers(server, visitor, script, argument):
    """Run a script in the page, and return the server's log line of the request that it causes."""
    start = len(server.log.read_text())
    visitor.evaluate(script, argument)
    for _ in range(600):
        for line in server.log.read_text()[start:].splitlines():
            if "unload_model" in line or "glossaries" in line or "method=HEAD" in line:
                return line
        visitor.wait_for_timeout(50)
    pytest.fail("The request did not reach the server.")


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
@pytest.mark.parametrize(
    "script",
    [
        pytest.param("url => { new Image().src = url }", id="image"),
        pytest.param("url => { location = url }", id="navigation"),
        pytest.param("url => { fetch(url, {mode: 'no-cors', method: 'HEAD'}) }", id="head"),
        pytest.param("url => { navigator.sendBeacon(url) }", id="beacon"),
        pytest.param(
            "url => { fetch(url, {mode: 'no-cors', "
            "headers: {Accept: '*/*', 'Accept-Language': '', 'User-Agent': 'curl/8'}}) }",
            id="like-curl",
        ),
    ],
)
def test_another_site_cannot_unload_a_model(visitor, server, site, host, script):
    visitor.goto(f"http://other.test:{site}/")
    line = answers(server, visitor, script, f"http://{host}:{server.port}{UNLOAD}")
    assert "status=403" in line or "status=405" in line
    assert is_loaded(server)


def test_another_site_cannot_unload_a_model_by_a_prefetch(visitor, server, site):
    visitor.goto(f"http://localhost:{site}/")
    script = """url => { document.body.append(Object.assign(document.createElement("script"),
        {type: "speculationrules", text: JSON.stringify({prefetch: [{urls: [url]}]})})) }"""
    assert "status=403" in answers(server, visitor, script, server.url + UNLOAD)
    assert is_loaded(server)


def test_curl_can_unload_a_model_at_the_same_address(visitor, server):
    headers = {"Host": f"0.0.0.0:{server.port}", "User-Agent": "curl/8.5.0", "Accept": "*/*"}
    assert server.call("GET", UNLOAD, headers=headers).status == 200
    assert not is_loaded(server)


@pytest.mark.parametrize("host", ["127.0.0.1", "translator"])
def test_another_sites_form_stores_no_glossary(visitor, server, site, host):
    visitor.goto(f"http://other.test:{site}/")
    fields = "".join(f'<input name="{name}" value="{value}">' for name, value in GLOSSARY.items())
    action = f"http://{host}:{server.port}/v2/glossaries"
    form = f'<form method="post" action="{action}">{fields}</form>'
    script = "form => { document.body.innerHTML = form; document.forms[0].submit() }"
    assert "status=403" in answers(server, visitor, script, form)
    assert server.call("GET", "/v2/glossaries").json == {"glossaries": []}


def test_a_site_whose_name_now_leads_to_the_server_reads_nothing(visitor, server):
    # A probe's reply stands for the page that the site served before its name moved.
    visitor.goto(f"http://rebound.test:{server.port}/health")
    script = "method => fetch('/v2/glossaries', {method}).then(reply => reply.json())"
    for method in ("GET", "POST"):
        assert "allowed_hosts" in visitor.evaluate(script, method).get("message", "")


def test_a_chosen_page_translates(visitor, server, site):
    visitor.goto(f"http://chosen.test:{site}/")
    assert visitor.evaluate(TRANSLATE, server.url) == AEPFEL


@pytest.mark.parametrize(
    ("host", "is_admin"),
    [("localhost", True), ("0.0.0.0", True), ("translator", False), ("listed.test", False)],
)
def test_the_servers_own_page_works_after_a_link_from_another_site(
    visitor, server, site, host, is_admin
):
    visitor.goto(f"http://other.test:{site}/")
    visitor.set_content(f'<a href="http://{host}:{server.port}/">Translate</a>')
    visitor.click("a")
    expect(visitor.locator("#target")).to_have_attribute("value", "de")
    translates(visitor, APPLES, AEPFEL)
    show(visitor, "Models")
    with visitor.expect_response(f"**{UNLOAD}") as answered:
        visitor.click("[data-action=unload]")
    assert (answered.value.ok, is_loaded(server)) == (is_admin, not is_admin)


def test_an_extension_translates(chromium, server, tmp_path):
    extension = tmp_path / "extension"
    extension.mkdir()
    manifest = {
        "manifest_version": 3,
        "name": "Translate",
        "version": "1",
        "host_permissions": ["http://127.0.0.1/*", "http://translator/*"],
        "background": {"service_worker": "worker.js"},
    }
    (extension / "manifest.json").write_text(json.dumps(manifest))
    (extension / "worker.js").touch()
    launcher, options = chromium
    with launcher.launch_persistent_context(
        tmp_path / "profile",
        **options | {"args": [*options["args"], f"--load-extension={extension}"]},
        ignore_default_args=["--disable-extensions"],
    ) as context:
        (worker,) = context.service_workers or [context.wait_for_event("serviceworker")]
        for url in (server.url, f"http://translator:{server.port}"):
            assert worker.evaluate(TRANSLATE, url) == AEPFEL
            script = "async (url) => (await fetch(`${url}/languages`)).status"
            assert worker.evaluate(script, url) == 200
