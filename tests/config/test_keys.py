import json

import pytest

from translator_server.config.keys import Keyring
from translator_server.config.load import load_config
from translator_server.errors import ConfigError

SHOP = {"name": "shop", "key": "secret"}


@pytest.fixture
def load(tmp_path):
    def load(**top):
        (tmp_path / "conf.json").write_text(json.dumps({"models": [], **top}))
        return load_config(tmp_path / "conf.json")

    return load


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([{"key": "secret"}], r"api_keys\[0\].name: Field required"),
        ([{"secret": "shop"}], r"api_keys\[0\].key: Field required"),
        ([{"api-key-secret": "shop"}], r"api_keys\[0\].key: Field required"),
        (["${API_KEY}"], r"api_keys\[0\]: is a variable's name"),
        ([SHOP | {"key": "$SHOP_KEY"}], r"api_keys\[0\].key: is a variable's name"),
        (["a", 7], r"api_keys\[1\]: should be a key, or an object"),
        ([" "], r"api_keys\[0\]: should be a key"),
        ([SHOP | {"name": "a\nb"}], "name: should be one line"),
        ([SHOP | {"name": "secret"}], "should not be the key"),
        ([SHOP | {"requests_per_minute": 0}], "requests_per_minute"),
        ([SHOP | {"characters_per_month": -1}], "characters_per_month"),
        ([SHOP, SHOP | {"name": "other"}], "'shop' and 'other' have the same key"),
        ([SHOP, {"name": "shop", "key": "new", "requests_per_minute": 5}], "different limits"),
    ],
)
def test_a_wrong_key_is_explained_and_never_shown(load, caplog, keys, message):
    with pytest.raises(ConfigError, match=message) as raised:
        load(api_keys=keys)
    assert "secret" not in str(raised.value) + caplog.text


def test_a_harmless_unknown_key_gets_a_warning(load, caplog):
    config = load(api_keys=[{"Name": " shop ", "KEY": "secret ", "comment": "Since May"}])
    assert "'api_keys[0].comment' is ignored" in caplog.text
    assert Keyring(config).find("secret").name == "shop"
    assert "secret" not in repr(config) + repr(config.api_keys)


def test_a_key_keeps_its_name_where_it_is_also_listed_plain(load, monkeypatch):
    monkeypatch.setenv("TRANSLATOR_ADMIN_KEYS", "secret")
    caller = Keyring(load(api_keys=[SHOP, "secret"])).find("secret")
    assert (caller.name, caller.is_admin) == ("shop", True)


def test_a_relative_data_dir_is_beside_the_config(load, tmp_path):
    assert load(data_dir="data").data_dir == str(tmp_path / "data")
