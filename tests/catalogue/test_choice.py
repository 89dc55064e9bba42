"""Which model each pair gets, and that it keeps it."""

import json
import shutil

import pytest

from tests.support.mirror import COMMIT, RELEASED_MODELS, TOYS
from tests.support.stand_in import ROOT
from translator_server import catalogue
from translator_server.catalogue import downloads, lists
from translator_server.errors import BadRequestError, ConfigError, ConflictError, LoadError
from translator_server.messages import Call, Item
from translator_server.registry.known_routes import known_routes

REAL = ROOT.parent / "shared/data/models"


def chosen(server):
    return {model["name"]: model["source"] for model in server.list_models()}


def way(server, source, target):
    (route,) = known_routes([Item("x", source=source, target=target)], server.models, Call())
    return [server.models[leg.model_id].config for leg in route.legs]


@pytest.fixture
def real(mirror):
    if not REAL.is_dir():
        pytest.skip("needs the real lists of ../shared/data")
    mirror.registry = json.loads((REAL / "firefox/models.json").read_bytes())
    mirror.index = json.loads((REAL / "argos/index.json").read_bytes())


def test_each_released_direction_resolves_to_its_entry_under_its_usual_code(real, mirror, start):
    usual = {"zh_hant": ["zh-Hant", "zh-TW"], "hbs": ["sr", "sr-Latn", "hr", "bs"]}
    released = {
        pair: entry["files"]["model"]
        for pair, entries in mirror.registry["models"].items()
        for entry in entries
        if entry["releaseStatus"] in ("Release", "Release Desktop")
    }
    assert len(released) == 95
    server = start("all")
    for pair, weights in released.items():
        source, target = pair.split("-")
        for code in usual.get(source, [source]):
            (model,) = way(server, code, usual.get(target, [target])[0])
            assert model.offer.revision == weights["uncompressedHash"]
            assert f"{mirror.url}/{weights['path']}" in model.offer.files.values()
    # Firefox has these only as nightly or unreleased models.
    assert [way(server, *pair)[0].model for pair in (("az", "en"), ("en", "sq"))] == [
        "argos:az-en",
        "argos:en-sq",
    ]
    assert {"zh-Hant", "nb", "sr", "fil", "pt-BR"} <= server.served_pairs()["ja"]
    assert len(mirror.asked) == 3


def test_argos_codes_become_the_usual_ones(real, start):
    assert set(chosen(start(["en", "zh-TW", "pt-BR", "tl", "no"], "argos"))) == {
        name for tag in ("zh-Hant", "pt-BR", "fil", "nb") for name in (f"en-{tag}", f"{tag}-en")
    }


@pytest.mark.parametrize("hub_has_list", [True, False])
def test_sources_go_in_order(hub_has_list, mirror, start):
    mirror.hub_has_list = hub_has_list
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en", status="Nightly")
    for name in ("en-de", "de-en", "tc-big-de-en", "en-ja", "de-es", "en-roa"):
        mirror.add_opus(name)
    for pair in ("en de", "de en", "es en", "en es", "ja en"):
        mirror.add_argos(*pair.split())
    server = start(["en", "de", "es", "ja"])
    assert chosen(server) == {
        "en-de": "firefox",
        **dict.fromkeys(["de-en", "en-ja", "de-es"], "opus-mt"),
        **dict.fromkeys(["es-en", "en-es", "ja-en"], "argos"),
    }
    assert way(server, "de", "en")[0].model == f"hf:Helsinki-NLP/opus-mt-tc-big-de-en@{COMMIT}"
    assert [model.name for model in way(server, "es", "ja")] == ["es-en", "en-ja"]
    assert chosen(start(["en", "de"], "argos", "firefox"))["en-de"] == "argos"


@pytest.mark.parametrize("hub_has_list", [True, False])
@pytest.mark.parametrize("licence", ["cc-by-nc-4.0", "cc-by-nc-sa-4.0", "other", None])
def test_a_licence_that_may_forbid_commercial_use_is_never_picked(
    licence, hub_has_list, mirror, start
):
    mirror.hub_has_list = hub_has_list
    mirror.add_opus("tc-big-en-de", licence)
    mirror.add_opus("en-de", "cc-by-4.0")
    mirror.add_opus("de-en", licence)
    (model,) = start(["en", "de"]).list_models()
    assert (model["licence"], model["revision"]) == ("cc-by-4.0", COMMIT)
    assert "opus-mt-en-de" in model["models"][0]


def test_a_pivot_brings_its_english_legs_and_no_others(mirror, start):
    for pair in ("es-en", "en-es", "en-ja", "en-de"):
        mirror.add_firefox(pair)
    assert set(chosen(start(["es", "ja"]))) == {"es-en", "en-ja"}


def test_traditional_chinese_falls_back_on_a_model_of_chinese(mirror, start):
    mirror.add_opus("zh-en")
    assert [model.name for model in way(start(["zh-Hant", "en"]), "zh-TW", "en")] == ["zh-en"]


def test_a_later_source_is_not_read_if_an_earlier_has_every_pair(mirror, start):
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    start(["en", "de"])
    assert mirror.asked == ["/db/models.json"]


@pytest.fixture
def direct_and_pivot(mirror):
    for pair in ("zh-en", "en-zh", "ja-en", "en-ja"):
        mirror.add_firefox(pair)
    mirror.add_opus("tc-big-zh-ja")


def names(server, source, target):
    return [model.name for model in way(server, source, target)]


@pytest.mark.parametrize("languages", ["zh,ja", "all"])
def test_a_pivot_in_a_better_source_goes_first(languages, direct_and_pivot, mirror, start):
    assert names(start(languages), "zh", "ja") == ["zh-en", "en-ja"]
    assert languages == "all" or mirror.asked == ["/db/models.json"]
    assert names(start(languages, "opus-mt", "firefox"), "zh", "ja") == ["zh-ja"]


def test_a_pivot_counts_as_from_the_later_of_its_sources(mirror, start):
    mirror.add_firefox("es-en")
    for name in ("en-sw", "es-sw", "en-cy"):
        mirror.add_opus(name)
    mirror.add_argos("es", "cy")
    server = start("es,sw,cy")
    assert (names(server, "es", "sw"), names(server, "es", "cy")) == (["es-sw"], ["es-en", "en-cy"])


@pytest.mark.slow
def test_a_direct_model_in_the_cache_keeps_its_pair(direct_and_pivot, mirror, start, tmp_path):
    folder = shutil.copytree(RELEASED_MODELS / "marian", tmp_path / "zh-ja")
    (folder / "tokenizer_config.json").write_text('{"source_lang": "zh", "target_lang": "ja"}')
    mirror.add_opus("tc-big-zh-ja", folder=folder)
    start("zh,ja", "opus-mt").load_model("zh-ja")
    for languages in ("zh,ja", "all"):
        assert names(start(languages), "zh", "ja") == ["zh-ja"]


@pytest.mark.parametrize("hub_has_list", [True, False])
def test_a_model_of_the_bible_is_not_picked(hub_has_list, mirror, start):
    mirror.hub_has_list = hub_has_list
    for name in ("en-jap", "jap-en", "en-de"):
        mirror.add_opus(name)
    mirror.add_argos("en", "ja")
    assert chosen(start("en,ja")) == {"en-ja": "argos"}


def test_a_model_of_the_bible_in_an_old_list_serves_only_if_it_is_downloaded(
    mirror, start, monkeypatch
):
    mirror.add_opus("en-ja")
    mirror.add_argos("en", "ja")
    start("en,ja")
    kept = lists._path("opus-mt", None)
    kept.write_text(kept.read_text().replace("opus-mt-en-ja", "opus-mt-en-jap"))
    assert chosen(start("en,ja")) == {"en-ja": "argos"}
    monkeypatch.setattr(downloads, "is_downloaded", lambda offer: True)
    assert chosen(start("en,ja")) == {"en-ja": "opus-mt"}


def test_a_configured_model_wins_for_its_own_default_pair(mirror, start):
    for pair in ("en-de", "de-en", "en-fr"):
        mirror.add_firefox(pair)
    own = {"model": str(TOYS / "en-de"), "name": "own"}
    for entry in (own, own | {"source": "en", "target": "de"}):
        server = start(["en", "de", "fr"], models=[entry])
        assert [model.name for model in way(server, "de", "fr")] == ["de-en", "en-fr"]
        assert [model.name for model in way(server, "en", "de")] == ["own"]
    assert "en-de" not in chosen(server)


def test_an_item_with_no_target_does_not_fall_to_just_any_pair(mirror, start):
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    with pytest.raises(BadRequestError, match="'id' or a 'target'"):
        start(["en", "de"]).run([{"src": "Hello."}])


def test_a_firefox_model_is_cpu_only_before_it_is_downloaded(mirror, start):
    mirror.add_firefox("en-de")
    server = start(["en", "de"], models=[{"model": "firefox:en-fr"}])
    for name in (0, "en-de"):
        with pytest.raises(ConflictError, match="no engine for a GPU"):
            server.model(name).to_gpu()


@pytest.mark.parametrize("hub_has_list", [True, False])
def test_a_restart_needs_no_network_and_only_an_update_changes_a_model(
    hub_has_list, mirror, start, configure
):
    def revisions():
        return {model["name"]: model["revision"] for model in start("en,de,es").list_models()}

    mirror.hub_has_list = hub_has_list
    mirror.add_argos("en", "sw")
    old = mirror.add_firefox("en-de")
    mirror.add_opus("es-en")
    before = revisions()
    new = mirror.add_firefox("en-de", TOYS / "de-en")
    mirror.add_opus("es-de")
    mirror.asked.clear()
    assert (revisions(), mirror.asked) == (before, [])
    assert before == {"en-de": old, "es-en": COMMIT}
    catalogue.update_lists(catalogue.read_config(configure("en,de,es")))
    assert revisions() == {"en-de": new, "es-en": COMMIT, "es-de": COMMIT}


def test_a_source_that_was_down_takes_no_pair_later_but_fills_gaps(mirror, start, caplog):
    for pair in ("es en", "en de"):
        mirror.add_argos(*pair.split())
    mirror.add_firefox("en-fr")
    mirror.add_opus("es-de")
    mirror.add_opus("en-sw")
    mirror.faults["/api/models"] = [503] * 3
    assert set(chosen(start(["es", "de"]))) == {"es-en", "en-de"}
    assert "HTTP 503" in caplog.text
    assert set(chosen(start(["es", "de", "sw"]))) == {"es-en", "en-de", "en-sw"}
    assert "without opus-mt" in caplog.text


def test_a_source_whose_reader_dies_gives_way_to_the_next(mirror, start, monkeypatch):
    def isolated(function, source, *arguments):
        if source != "argos":
            raise LoadError("The process ended with status -9.")
        return function(source, *arguments)

    mirror.add_argos("en", "de")
    monkeypatch.setattr(lists, "isolated", isolated)
    assert chosen(start(["en", "de"])) == {"en-de": "argos"}


def test_the_best_source_is_tried_again_until_a_model_has_been_downloaded(mirror, start):
    mirror.add_firefox("en-de")
    mirror.add_argos()
    mirror.faults["models.json"] = [500] * 3
    assert chosen(start(["en", "de"])) == {"en-de": "argos"}
    assert chosen(start(["en", "de"])) == {"en-de": "firefox"}


def test_a_model_that_has_served_stays_when_a_better_source_returns(mirror, start):
    mirror.add_firefox("en-de")
    mirror.add_argos()
    mirror.faults["models.json"] = [500] * 3
    start(["en", "de"]).load_model("en-de")
    assert chosen(start(["en", "de"])) == {"en-de": "argos"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (404, "answers HTTP 404"),
        ("cut", "was cut short"),
        (lambda body: b"<html>Sign in</html>", "is not JSON"),
        (lambda body: b'{"models": {"en-de": [7]}}', "not in that source's format"),
        (lambda body: body.replace(b"Release", b"Nightly"), "has no released model"),
    ],
)
def test_a_list_that_cannot_be_read_is_named_and_the_next_start_works(
    fault, message, mirror, start
):
    mirror.add_firefox("en-de")
    mirror.faults["models.json"] = [fault] * 3
    with pytest.raises(ConfigError, match=rf"en -> de.*{message}.*catalogue\.firefox_url"):
        start(["en", "de"], "firefox")
    mirror.faults.clear()
    assert chosen(start(["en", "de"], "firefox")) == {"en-de": "firefox"}


def test_an_empty_list_that_was_kept_is_read_again(mirror, start):
    mirror.add_firefox("en-de")
    kept = lists._path("firefox", start("en,de", "firefox").config.catalogue)
    kept.write_text('{"offers":[],"asked":null}')
    assert chosen(start("en,de", "firefox")) == {"en-de": "firefox"}


@pytest.mark.parametrize("hub_has_list", [True, False])
@pytest.mark.parametrize(
    ("status", "message"), [(401, "HTTP 401, so renew or unset HF_TOKEN"), (403, "no model for")]
)
def test_a_hub_that_refuses_is_asked_again_at_the_next_start(
    status, message, hub_has_list, mirror, start, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", "expired")
    mirror.hub_has_list = hub_has_list
    for language in ["de"] if hub_has_list else ["de", "sw"]:
        mirror.add_opus(f"en-{language}")
        mirror.faults["/api/models"] = [status] * 100
        with pytest.raises(ConfigError, match=message if language == "de" else "no model for"):
            start(["en", language], "opus-mt")
        mirror.faults.clear()
        assert chosen(start(["en", language], "opus-mt")) == {f"en-{language}": "opus-mt"}


def test_a_language_that_nobody_offers_stops_the_start(mirror, start):
    mirror.add_firefox("en-de")
    with pytest.raises(ConfigError, match="no model for en -> cy, de -> cy, cy -> en, cy -> de"):
        start(["en", "de", "cy"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"languages": ["en", "german"]}, "'german' is no language's code"),
        ({"languages": ["en", "en-GB"]}, "two languages or more"),
        ({"languages": [1]}, "list of codes"),
        ({"catalogue": {"sources": ["google"]}}, r"catalogue.sources\[0\]"),
        ({"catalogue": {"firefox_url": "file:///etc/passwd"}}, "http or https"),
    ],
)
def test_a_wrong_setting_is_named(keys, message, mirror, tmp_path):
    (tmp_path / "conf.json").write_text(json.dumps({"catalogue": mirror.settings()} | keys))
    with pytest.raises(ConfigError, match=message):
        catalogue.read_config(tmp_path / "conf.json")


def test_a_reload_adds_and_removes_pairs_and_keeps_the_others_loaded(mirror, start, configure):
    for pair in ("en-de", "de-en", "en-ar"):
        mirror.add_firefox(pair)
    server = start(["en", "de"])
    kept = server.model("en-de")
    clone, _ = server.clone_model("en-de", {"beam_size": 2})
    kept.load()
    configure(["en", "de", "ar"])
    assert server.reload() == {"added": [clone + 1], "changed": [], "removed": []}
    assert (server.model("en-de"), kept.loaded) == (kept, True)
    configure(["en", "cy"])
    with pytest.raises(ConfigError):
        server.reload()
    configure(["en", "ar"])
    assert server.reload() == {"added": [], "changed": [], "removed": [1000, 1001, clone]}


def test_the_default_budget_yields_to_the_configs(mirror, configure, monkeypatch):
    def budget(**keys):
        return catalogue.read_config(configure("all", **keys)).limits.memory_mb

    mirror.add_firefox("en-de")
    monkeypatch.setattr("translator_server.catalogue.entries.usable_memory", lambda: 16 * 2**30)
    own = [{"model": str(TOYS / "en-de")}]
    assert [budget(), budget(models=own), budget(limits={"memory_mb": 9})] == [2048, 8192, 9]
