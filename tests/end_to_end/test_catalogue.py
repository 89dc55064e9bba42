"""`--languages` on the real server, in this process and on Ray."""

import json
import resource
import sys

import pytest

from benchmarks.real_firefox import PAIRS, model_folder
from benchmarks.servers import translator_server
from tests.support.mirror import Mirror
from tests.support.ray_environment import needs_ray
from tests.support.stand_in import TINY
from translator_server.machine import usable_cores

APPLES, AEPFEL = "I have bought nine red apples.", "Ich habe neun rote Äpfel gekauft."


@pytest.fixture
def mirror():
    with Mirror() as running:
        for pair in ("en-de", "de-en", "en-fr"):
            running.add_firefox(pair)
        yield running


def translate(server, text, source, target):
    return server.call("POST", "/translate", {"q": text, "source": source, "target": target})


@pytest.mark.parametrize(
    "flags",
    [pytest.param([], id="local"), pytest.param(["--ray", "local"], id="ray", marks=needs_ray)],
)
def test_languages_are_listed_downloaded_pivoted_and_reloaded(flags, mirror, tmp_path):
    path = tmp_path / "conf.json"
    config = {"catalogue": mirror.settings()}
    path.write_text(json.dumps(config))
    flags = ["--languages", "en,de,fr", *flags]
    with translator_server(path, *flags, env=mirror.environment(tmp_path)) as server:
        listed = {each["code"]: each["targets"] for each in server.call("GET", "/languages").json}
        assert listed == {"de": ["en", "fr"], "en": ["de", "fr"], "fr": []}
        mirror.faults["/en-fr/"] = [404] * 1000
        failed = translate(server, APPLES, "en", "fr")
        assert (failed.status, "HTTP 404" in failed.json["error"]) == (503, True)
        assert translate(server, AEPFEL, "auto", "en").json["translatedText"] == APPLES
        mirror.faults.clear()
        assert translate(server, AEPFEL, "de", "fr").json["translatedText"] == AEPFEL

        own = {"model": "firefox:en-de", "glossary": {"apples": "Birnen"}}
        path.write_text(json.dumps(config | {"models": [own]}))
        reloaded = server.call("POST", "/translator/reload").json
        assert (reloaded["added"], reloaded["changed"], reloaded["removed"]) == ([0], [], [1001])
        assert "Birnen" in translate(server, APPLES, "en", "de").json["translatedText"]
        models = server.call("GET", "/translator/models").json
        assert {(each["state"], each["source"], each["licence"]) for each in models} == {
            ("ready", "firefox", "MPL-2.0")
        }
        assert "no effect" not in server.log.read_text()


def test_real_weights_are_downloaded_and_translate_both_ways(mirror, tmp_path):
    for pair in PAIRS:
        mirror.add_firefox(pair, model_folder(pair))
    foreign = (model_folder("pt-en") / "vocab.pten.spm").read_bytes()
    mirror.faults["vocab.enpt"] = [lambda body: foreign]
    english, portuguese = "The house is small.", "A casa é pequena."
    config = {"catalogue": mirror.settings()}
    environment = mirror.environment(tmp_path)
    for has_network in (True, False):
        mirror.asked.clear()
        with translator_server(config, "--languages", "en,pt", env=environment) as server:
            assert translate(server, english, "en", "pt").json["translatedText"] == portuguese
            assert translate(server, portuguese, "pt", "en").json["translatedText"] == english
            assert ("two different files" in server.log.read_text()) == has_network
        assert bool(mirror.asked) == has_network


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_disk_that_fills_up_is_named_and_the_next_request_works(mirror, tmp_path):
    config = {"languages": ["en", "de"], "catalogue": mirror.settings()}
    with translator_server(config, env=mirror.environment(tmp_path)) as server:

        def limit_files_to(size):
            for pid in server.process_ids():
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        # The first limit stops the download, and the second the conversion.
        for size in (100_000, 260_000):
            limit_files_to(size)
            failed = translate(server, APPLES, "en", "de")
            assert (failed.status, "Make room" in failed.json["error"]) == (503, True)
        limit_files_to(resource.RLIM_INFINITY)
        assert translate(server, APPLES, "en", "de").json["translatedText"] == AEPFEL


@needs_ray
def test_on_ray_an_idle_pair_makes_room_for_another(mirror, tmp_path):
    # The config's own model leaves room for one of the catalogue's.
    own = TINY | {"replicas": {"cpus": usable_cores() - 0.25}}
    config = {"languages": ["en", "de"], "catalogue": mirror.settings(), "models": [own]}
    with translator_server(config, "--ray", "local", env=mirror.environment(tmp_path)) as server:
        assert translate(server, APPLES, "en", "de").json["translatedText"] == AEPFEL
        assert translate(server, AEPFEL, "de", "en").json["translatedText"] == APPLES
        models = server.call("GET", "/translator/models").json
        assert [model["name"] for model in models if model["loaded"]] == [None, "de-en"]
