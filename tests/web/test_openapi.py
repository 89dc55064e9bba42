import logging
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from jsonschema import Draft202012Validator

from tests.support.protocol_servers import ADMIN_KEY, KEYED_ROOT
from translator_server.web import protocols
from translator_server.web.bodies import Body
from translator_server.web.wire_protocol import Reply, WireProtocol

pytest_plugins = ["tests.support.protocol_servers"]

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


@pytest.mark.slow
def test_schemathesis_finds_nothing(keyed, tmp_path):
    """FUZZ_EXAMPLES=500 makes it a long run, with boundary values too."""
    examples = os.environ.get("FUZZ_EXAMPLES")
    # A deadline of a nanosecond is rightly answered with 504.
    headers = (f"X-API-Key: {ADMIN_KEY}", "X-Request-Timeout: 60")
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{keyed.url}{KEYED_ROOT}/openapi.json", "--checks", CHECKS, "--seed", "1"]
    command += ["--phases", "examples,coverage,fuzzing" if examples else "examples,fuzzing"]
    command += ["--max-examples", examples or "6", "--suppress-health-check", "all"]
    command += [part for header in headers for part in ("--header", header)]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) generated", run.stdout)[1]) > 80
    print(run.stdout)


def test_every_route_is_described(fake_client):
    client = fake_client()
    paths = client.get("/translator/openapi.json").json["paths"]
    operations = [each for methods in paths.values() for each in methods.values()]
    assert all(each["summary"] for each in operations)
    described = {each["operationId"].rpartition("_")[0] for each in operations}
    of_the_page = {f"opennmt_{name}" for name in ("index", "page", "sentences", "terms")}
    assert client.application.view_functions.keys() - described == of_the_page


def test_security_follows_the_config(fake_client, world):
    client = fake_client(api_keys=["user"], admin_keys=["root"])
    paths = client.get("/translator/openapi.json").json["paths"]
    assert {"deepl": []} in paths["/v2/translate"]["post"]["security"]
    assert paths["/translator/reload"]["post"]["security"]
    assert not paths["/translator/health"]["get"]["security"]
    world.write()
    assert client.post("/translator/reload", headers={"X-API-Key": "root"}).status_code == 200
    paths = client.get("/translator/openapi.json").json["paths"]
    assert not any(each["security"] for path in paths.values() for each in path.values())


def test_a_new_protocol_needs_only_its_module_and_its_name_in_the_table(fake_client, monkeypatch):
    class EchoBody(Body):
        text: str

    class Echo(Reply):
        text: str

    def render_error(error):
        return {"text": error.code}, error.status

    scheme = {"type": "apiKey", "in": "query", "name": "token"}
    protocol = WireProtocol("Echo", render_error, Echo, "token", key_schemes={"echo": scheme})

    @protocol.route("POST /echo", "read")
    def say(body: EchoBody) -> Echo:
        return {"text": body.text}

    monkeypatch.setitem(
        sys.modules, f"{protocols.__name__}.echo", SimpleNamespace(protocol=protocol)
    )
    monkeypatch.setattr(protocols, "PROTOCOLS", (*protocols.PROTOCOLS, "echo"))

    client = fake_client(api_keys=["user"])
    assert client.post("/echo").json == {"text": "unauthorized"}
    assert client.post("/echo?token=user&text=hello").json == {"text": "hello"}
    document = client.get("/translator/openapi.json").json
    operation = document["paths"]["/echo"]["post"]
    assert (operation["operationId"], operation["tags"]) == ("echo_say_post", ["Echo"])
    assert {"echo": []} in operation["security"]
    assert document["components"]["securitySchemes"]["echo"] == scheme
    assert {"Echo", "EchoBody"} <= document["components"]["schemas"].keys()


@pytest.mark.parametrize("legacy", [False, True])
def test_replies_that_fuzzing_seldom_reaches(fake_client, legacy):
    models = [{"model": "one", "source": "en", "target": "de"}, {"model": "missing"}]
    client = fake_client(*models, legacy_status_codes=legacy, url_root="/t")
    document = client.get("/t/openapi.json").json
    for method, path, model, body in [
        ("post", "/t/clone_model/{model}", 0, {"opt": {"beam_size": 2}}),
        ("post", "/t/load_model/{model}", 1, None),
        ("get", "/t/models", None, None),
        ("delete", "/t/models/{model}", 2, None),
        ("post", "/t/reload_model/{model}", 0, None),
        ("post", "/t/to_gpu/{model}", 0, None),
        ("post", "/t/translate", None, {"src": "a " * 2000}),
        ("post", "/translate", None, {"q": ["a " * 2000], "target": "de", "alternatives": 1}),
        ("post", "/v2/translate", None, {"text": "a " * 2000, "target_lang": "de"}),
        ("get", "/v1/models/{model}", 0, None),
    ]:
        reply = client.open(path.format(model=model), method=method, json=body)
        status = "200" if reply.status_code == 200 else f"{reply.status_code // 100}XX"
        content = document["paths"][path][method]["responses"][status]["content"]
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        Draft202012Validator(schema).validate(reply.json)


@pytest.mark.parametrize(
    ("root", "collisions"),
    [
        ("/translator", []),
        ("", ["POST /translate", "GET /health", "POST /translate_file"]),
        ("/v1", ["GET /v1/models"]),
        ("/v2", ["POST /v2/translate", "GET /v2/usage"]),
        ("/page", []),
    ],
)
def test_opennmt_wins_a_collision(fake_client, caplog, root, collisions):
    with caplog.at_level(logging.WARNING):
        client = fake_client(url_root=root)
    assert re.findall(r"(\w+ \S+) is OpenNMT's", caplog.text) == collisions
    assert client.post(f"{root}/translate", json=[{"src": "b"}]).json[0][0]["tgt"] == "b"
    assert client.get(f"{root}/models").json[0]["model_id"] == 0
    assert client.get(f"{root}/nowhere").json["status"] == "error"
    paths = client.get(f"{root}/openapi.json").json["paths"]
    assert paths[f"{root}/translate"]["post"]["tags"] == ["OpenNMT"]
    assert f'data-root=".{root}"' in client.get("/").text
