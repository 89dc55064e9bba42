"""Mistakes that would open the server stop it."""

import json

import pytest

from translator_server.config.load import load_config
from translator_server.errors import ConfigError

SHOP = {"name": "shop", "key": "secret"}
MODEL = {"model": "x"}


@pytest.fixture
def load(tmp_path):
    def load(content):
        text = content if isinstance(content, str) else json.dumps({"models": []} | content)
        (tmp_path / "conf.json").write_text(text)
        return load_config(tmp_path / "conf.json")

    return load


@pytest.mark.parametrize(
    ("config", "meant"),
    [
        *[
            ({name: ["secret"]}, "api_keys")
            for name in ("apikeys", "apiKey", "api-keys", "api_kye", "keys", "TRANSLATOR_API_KEYS")
        ],
        *[({name: ["secret"]}, "admin_keys") for name in ("admin_key", "amdin_keys", "adminToken")],
        *[({name: ["a.org"]}, "allowed_hosts") for name in ("allowed_host", "allow_hosts")],
        *[
            ({"limits": {name: 5}}, "requests_per_minute")
            for name in ("request_per_minute", "requests_per_min", "requests_per_second", "rpm")
        ],
        *[
            ({"api_keys": [SHOP | {name: 5}]}, "characters_per_month")
            for name in ("character_per_month", "chars_per_month", "characters_per_day", "quota")
        ],
        ({"admin_keys": [SHOP | {"reqests_per_minute": 5}]}, "requests_per_minute"),
        ({"api_keys": [SHOP | {"rate": 5}]}, "requests_per_minute"),
        ({"requests_per_minute": 5}, "requests_per_minute"),
        ({"limits": {"api_keys": ["secret"]}}, "api_keys"),
        ({"limits": {"characters_per_month": 5}}, "characters_per_month"),
        ({"catalogue": {"admin_keys": ["secret"]}}, "admin_keys"),
        ({"models": [MODEL | {"api_keys": ["secret"]}]}, "api_keys"),
        ({"models": [MODEL | {"opt": {"api_keys": ["secret"]}}]}, "api_keys"),
        ({"limit": {"requests_per_minute": 5}}, "requests_per_minute"),
        ({"server": {"auth": {"apiKeys": ["secret"]}}}, "api_keys"),
        ({"api_keys": [SHOP | {"limits": {"characters_per_month": 5}}]}, "characters_per_month"),
        ({"auth": {"keys": ["secret"]}}, "api_keys"),
        ({"server": {"Security": {"tokens": ["secret"]}}}, "api_keys"),
    ],
)
def test_a_misspelt_or_misplaced_guard_key_is_refused(load, caplog, config, meant):
    with pytest.raises(ConfigError, match=f"Did you mean '{meant}'") as raised:
        load(config)
    assert "secret" not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    "name",
    ["comment", "host", "key", "admin_email", "allowed_origins", "max_requests", "request_timout"],
)
def test_another_unknown_key_only_warns(load, caplog, name):
    load({name: 1, "limits": {name: 1}, "models": [MODEL | {name: {"api_key": "of a hook"}}]})
    assert caplog.text.count("is ignored") == 3
    load({"auth": False, "models": [MODEL | {"auth": {"user": "of a hook"}}]})


@pytest.mark.parametrize(
    "keys",
    [
        '"api_keys": ["secret"], "api_keys": []',
        '"admin_keys": ["secret"], "admin_keys": null',
        '"api_keys": ["secret"], "API_KEYS": []',
        '"limits": {"requests_per_minute": 5}, "limits": {"memory_mb": 900}',
    ],
)
def test_a_guard_key_that_a_later_one_would_replace_is_refused(load, keys):
    with pytest.raises(ConfigError, match="stands twice") as raised:
        load(f'{{"models": [], {keys}}}')
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TRANSLATOR_API_KEYS", "", "TRANSLATOR_API_KEYS is set, but empty"),
        ("TRANSLATOR_ADMIN_KEYS", " ,", "TRANSLATOR_ADMIN_KEYS is set, but empty"),
        ("TRANSLATOR_API_KEY", "secret", "Did you mean TRANSLATOR_API_KEYS"),
        ("translator_admin_keys", "secret", "Did you mean TRANSLATOR_ADMIN_KEYS"),
    ],
)
def test_a_variable_that_leaves_the_server_without_keys_is_refused(
    load, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=message) as raised:
        load({})
    assert "secret" not in str(raised.value)
    assert load({"api_keys": ["a"], "admin_keys": ["b"]}).api_keys == ("a",)


def test_the_variables_of_a_kubernetes_service_are_no_mistake(load, monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "API_SERVICE_HOST", "API_PORT", "ADMIN_PORT"):
        monkeypatch.setenv(f"TRANSLATOR_{name}", "1")
    assert load({}).api_keys == ()


def test_allowed_hosts_as_people_write_them(load, monkeypatch):
    monkeypatch.setenv("TRANSLATOR_ALLOWED_HOSTS", "c.org, d.org.")
    config = load({"allowed_hosts": ["https://A.org:8443/mt", " büro.de"]})
    assert config.allowed_hosts == ("a.org", "xn--bro-hoa.de", "c.org", "d.org")
    for wildcard in ("*", "*.a.org", ".a.org", ""):
        with pytest.raises(ConfigError, match=r"allowed_hosts\[0\]: should be one whole name"):
            load({"allowed_hosts": [wildcard]})


def test_a_reload_does_not_open_the_server_in_silence(fake_client, world):
    client = fake_client({"model": "one"}, api_keys=["user"], admin_keys=["root"])
    admin = {"X-API-Key": "root"}
    world.write({"model": "one"}, apikeys=["user"], admin_keys=["root"])
    refused = client.post("/translator/reload", headers=admin)
    assert (refused.status_code, "'api_keys'" in refused.json["error"]) == (400, True)
    assert client.get("/translator/models").status_code == 401
    world.write({"model": "one"}, admin_keys=["root"])
    assert "need no key" in client.post("/translator/reload", headers=admin).json["note"]
