"""Text goes to a chat model only by the operator's choice, and the lists say where it can."""

import io
import json
import threading
from contextlib import closing

import deepl
import pytest
from werkzeug.serving import make_server

from tests.chat.conftest import LOCAL
from tests.support.stand_in import wait_until
from translator_server.cli import main
from translator_server.config.load import load_config
from translator_server.errors import ConfigError, UnsupportedLanguageError
from translator_server.messages import Item

HOUSE, HAUS = "The house is wonderful.", "Das Haus ist wunderbar."
FRENCH = {"model": "french", "source": "fr", "target": "en"}
CHAT, GERMAN_ID, FRENCH_ID = range(3)


@pytest.mark.parametrize(
    ("fields", "models"),
    [
        ({"source": "en", "target": "de"}, [GERMAN_ID]),
        ({"source": "auto", "target": "de"}, [GERMAN_ID]),
        ({"target": "de"}, [GERMAN_ID]),
        ({}, [GERMAN_ID]),
        ({"source": "en", "target": "de", "hint": "Key: title"}, [GERMAN_ID]),
        ({"source": "fr", "target": "de"}, [FRENCH_ID, GERMAN_ID]),
        ({"source": "de", "target": "de"}, []),
        ({"model": "llm"}, [CHAT]),
        ({"source": "en", "target": "ja"}, [CHAT]),
        ({"source": "fr", "target": "ja"}, [CHAT]),
        ({"target": "ja"}, [CHAT]),
        ({"formality": "prefer_less"}, [CHAT]),
        ({"target": "de", "context": "A hotel."}, [CHAT]),
        ({"source": "auto", "target": "de", "instructions": ("Be brief.",)}, [CHAT]),
        ({"source": "en", "target": "de-AT", "best_quality": True}, [CHAT]),
        ({"model": GERMAN_ID, "context": "A hotel."}, [GERMAN_ID]),
    ],
)
def test_which_models_get_an_item(serve, fields, models):
    client = serve(LOCAL, FRENCH, languages=["en", "de", "fr", "ja"], source="en", target="de")
    assert [leg.model_id for leg in client.server.route(Item(HOUSE, **fields)).legs] == models


def test_a_pivot_may_end_in_a_chat_model(serve):
    server = serve(LOCAL, FRENCH).server
    route = server.route(Item(HOUSE, source="fr", target="de", formality="more"))
    assert [leg.model_id for leg in route.legs] == [FRENCH_ID, CHAT]
    assert server.steerable_pairs()["fr"] == {"de", "ja"}


def test_a_local_model_that_fails_is_not_replaced(serve, endpoint):
    assert serve(LOCAL | {"model": "missing"}).post(HOUSE).status_code == 503
    assert not endpoint.calls


def test_a_model_whose_languages_are_unknown_is_not_passed_over(serve, world, pool):
    world.hub_is_up = False
    server = serve({"model": "hub"}, languages=["en", "fr"]).server
    item = Item(HOUSE, source="en", target="fr")
    with pytest.raises(UnsupportedLanguageError, match="could not be read"):
        server.route(item)
    world.hub_is_up = True
    assert server.route(item).legs[0].model_id == 1


def test_a_named_local_model_cannot_be_steered(serve):
    client = serve(LOCAL)
    assert client.post(HOUSE, id=GERMAN_ID, formality="less").status_code == 400
    assert "option_ignored" in client.translate(HOUSE, id=GERMAN_ID, context="A hotel.")[1]


@pytest.mark.parametrize(
    "field",
    [{"formality": "rude"}, {"formality": True}, {"context": {"page": 3}}, {"instructions": [1]}],
)
def test_a_client_s_own_key_is_warned_of_and_does_not_steer(serve, endpoint, field):
    client = serve(LOCAL, LOCAL | {"name": "hooked", "preprocess": [f"{__name__}.unchanged"]})
    assert "option_ignored" in client.translate(HOUSE, **field)[1]
    assert "option_ignored" not in client.translate(HOUSE, id="hooked", **field)[1]
    assert not endpoint.calls
    assert client.translate(HOUSE, id="llm", **field) == (HAUS, ["option_ignored"])


def test_a_wrong_formality_is_told_the_right_ones(serve):
    [[entry]] = serve().post(HOUSE, formality="formal").json
    assert "should be 'more', 'less'" in entry["warnings"][0]["message"]


@pytest.mark.parametrize("src", ["Hotel", "Error", "Diagnosis: lupus", "Maria Gonzalez"])
def test_an_uncertain_detection_keeps_the_text_on_the_machine(serve, endpoint, src):
    client = serve(LOCAL, languages=["en", "de", "es", "it", "nl", "pt", "sv"])
    assert "language_uncertain" in client.translate(src, source="auto")[1]
    assert not endpoint.calls
    client.translate("La casa de mi abuela es maravillosa.", source="auto")
    assert "from Spanish" in endpoint.prompts[0]


def test_a_file_is_warned_of_an_assumed_language(serve, endpoint):
    form = {"file": (io.BytesIO(b"Maria Gonzalez"), "a.txt"), "source": "auto", "target": "de"}
    http = serve(LOCAL, languages=["en", "de", "es"]).http
    reply = http.post("/translator/translate_file", data=form)
    assert "language_uncertain" in reply.headers["X-Translation-Warnings"]
    assert not endpoint.calls


def unchanged(item, model):
    return item


def test_deepl_s_client_steers_and_lists_formality(serve, endpoint):
    client = serve(LOCAL, LOCAL | {"target": "fr"})
    http = make_server("127.0.0.1", 0, client.http.application)
    threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
    try:
        with closing(deepl.DeepLClient("k", server_url=f"http://127.0.0.1:{http.port}")) as sdk:
            for option, sent in [
                ({"formality": "less"}, "informal"),
                ({"context": "A hotel."}, "A hotel."),
                ({"custom_instructions": ["Be brief."]}, "Be brief."),
                ({"model_type": "quality_optimized"}, HOUSE),
            ]:
                assert sdk.translate_text(HOUSE, target_lang="DE", **option).text == HAUS
                assert sent in endpoint.prompts.pop()
            formal = {each.code: each.supports_formality for each in sdk.get_target_languages()}
            with pytest.raises(deepl.DeepLException, match="prefer_less"):
                sdk.translate_text(HOUSE, source_lang="EN", target_lang="FR", formality="less")
    finally:
        http.shutdown()
    assert (formal["DE"], formal["EN-GB"], formal["FR"]) == (True, True, False)
    features = {each["lang"]: each["features"] for each in client.http.get("/v3/languages").json}
    assert ("formality" in features["de"], "formality" in features["fr"]) == (True, False)


def test_a_deepl_document_keeps_its_formality(serve, endpoint):
    form = {"file": (io.BytesIO(HOUSE.encode()), "a.txt"), "target_lang": "DE", "formality": "less"}
    http = serve(LOCAL).http
    handle = http.post("/v2/document", data=form).json
    path = f"/v2/document/{handle['document_id']}"
    wait_until(lambda: http.post(path, json=handle).json["status"] == "done")
    assert "informal" in endpoint.prompts[0]


def test_it_is_listed_cloned_and_reloaded_but_not_moved(serve, endpoint, world):
    client = serve()
    listed = client.listed()
    assert (listed["models"], listed["state"], listed["steerable"]) == (
        ["chat:test"],
        "unloaded",
        True,
    )
    clone = client.http.post("/translator/clone_model/llm").json["model_id"]
    assert client.http.post("/translator/to_gpu/llm").status_code == 409
    world.write(endpoint.entry(model="chat:newer"), data_dir=str(world.folder / "data"))
    assert client.server.reload()["changed"] == [0, clone]
    assert client.translate(HOUSE, id=clone) == (HAUS, [])
    assert endpoint.calls[0]["model"] == "newer"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": None}, "'url'"),
        ({"url": "127.0.0.1:11434"}, "http or https"),
        ({"url": "http://127.0.0.1:port/v1"}, "url"),
        ({"languages": None}, "'languages'"),
        ({"languages": "all"}, "'languages'"),
        ({"target": "fr"}, "among"),
        ({"prompt": "other"}, "hy-mt"),
    ],
)
def test_a_wrong_entry_is_refused(world, endpoint, keys, message):
    world.write(endpoint.entry(**keys))
    with pytest.raises(ConfigError, match=message):
        load_config(world.config_file)


def test_another_model_s_own_url_is_still_only_warned_of(world, caplog):
    world.write({"model": "one", "url": "see the wiki"})
    assert load_config(world.config_file).models[0].url is None
    assert "unknown key 'models[0].url'" in caplog.text


def test_check_and_pull_need_no_endpoint(tmp_path, endpoint, monkeypatch, capsys):
    config = tmp_path / "conf.json"
    config.write_text(json.dumps({"models": [endpoint.entry(api_key_env="LLM_KEY")]}))
    endpoint.close()
    with pytest.raises(SystemExit, match="api_key_env"):
        main(["check", "-c", str(config)])
    monkeypatch.setenv("LLM_KEY", "secret")
    main(["check", "-c", str(config)])
    main(["pull", "-c", str(config)])
    assert "nothing to pull" in capsys.readouterr().out


def test_the_command_steers_and_sends_a_string_s_comment(tmp_path, endpoint, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf.json").write_text(json.dumps({"models": [endpoint.entry()]}))
    strings = {"hallTitle": HOUSE, "@hallTitle": {"description": "Above the door."}}
    (tmp_path / "en.arb").write_text(json.dumps(strings))
    flags = "--formality less --context Hotel --instruction Brief --instruction Kind"
    main(f"translate en.arb -o de.arb --source en --target de {flags}".split())
    assert json.loads((tmp_path / "de.arb").read_text())["hallTitle"] == HAUS
    [prompt] = endpoint.prompts
    given = ("informal", "Hotel", "1. ", "Brief", "Kind", "hallTitle", "Above the door.")
    assert [each for each in given if each not in prompt] == []
