"""The catalogue's models from download to translation, and all that can go wrong on the way."""

import errno
import gzip
import json
import shutil
import struct
import threading
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from benchmarks.seeded_firefox import Shape, write_seeded_firefox
from tests.support.mirror import COMMIT, INDEX, RELEASED_MODELS, TOYS
from tests.support.stand_in import wait_until
from translator_server.catalogue import downloads, lists, transfer
from translator_server.catalogue.sources import firefox
from translator_server.errors import LoadError
from translator_server.loading import conversion, disk_cache
from translator_server.loading.child import isolated

pytestmark = pytest.mark.slow

APPLES, AEPFEL = "I have bought nine red apples.", "Ich habe neun rote Äpfel gekauft."
CAT, KATZE = "The cat sleeps in my garden.", "Katze schläft im Garten."
WEIGHTS = "model.ende"


def say(server, text=APPLES, target="de", **keys):
    return server.run([{"src": text, "target": target, **keys}])[0][0]


def listed(server, name="en-de"):
    return next(model for model in server.list_models() if model["name"] == name)


def test_a_pair_is_downloaded_on_its_first_request_and_then_serves_offline(
    mirror, start, tmp_path, monkeypatch
):
    revision = mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    server = start(["en", "de"])
    assert len(mirror.asked) == 1
    assert (say(server), say(server, AEPFEL, "en")) == (AEPFEL, APPLES)
    expected = {"source": "firefox", "revision": revision, "licence": "MPL-2.0", "state": "ready"}
    assert listed(server).items() >= (expected | {"models": ["firefox:en-de"]}).items()

    # The cache is moved, as to another machine, and nothing is asked for or converted again.
    moved = Path(shutil.copytree(tmp_path / "cache", tmp_path / "moved", copy_function=shutil.copy))
    monkeypatch.setenv("XDG_CACHE_HOME", str(moved))
    before = set(moved.rglob("*"))
    mirror.asked.clear()
    assert (say(start(["en", "de"])), mirror.asked, set(moved.rglob("*"))) == (AEPFEL, [], before)


def test_a_pivot_goes_through_two_downloads(mirror, start):
    mirror.add_firefox("es-en")
    mirror.add_firefox("en-ja")
    assert say(start(["es", "ja"]), AEPFEL, "ja", source="es") == AEPFEL


def test_opus_mt_comes_from_the_hub(mirror, start, command):
    mirror.add_opus("en-de", "cc-by-4.0")
    server = start(["en", "de"])
    assert command("languages").endswith(" no\n")
    assert say(server, CAT) == KATZE
    assert [listed(server)[key] for key in ("source", "revision", "licence")] == [
        "opus-mt",
        COMMIT,
        "cc-by-4.0",
    ]
    assert command("languages").endswith(" yes\n")
    assert "Removed" not in command("cache", "prune")
    (named,) = start(models=[{"model": listed(server)["models"][0], "load": True}]).list_models()
    assert (named["source"], named["revision"], named["licence"]) == ("hub", COMMIT, "cc-by-4.0")


def test_a_config_names_a_model_by_its_source_and_pair(mirror, start):
    mirror.add_firefox("en-zh_hant")
    mirror.add_firefox("hbs-en")
    mirror.add_argos(version="1.9")
    mirror.add_argos(version="1.10")
    names = ["firefox:en-zh-Hant", "argos:en-de", "firefox:hr-en", "firefox:en-cy", "firefox:en"]
    server = start(models=[{"model": name} for name in names])
    assert (say(server, target="zh-TW"), say(server, CAT)) == (AEPFEL, KATZE)
    assert say(server, AEPFEL, "en", source="hr") == APPLES
    assert server.list_models()[1]["revision"] == "1.10"
    for model_id, message in ((3, "has no model from 'en' into 'cy'"), (4, "names no pair")):
        with pytest.raises(LoadError, match=message):
            server.load_model(model_id)


def test_a_reference_whose_list_is_down_is_tried_again(mirror, start):
    mirror.add_firefox("en-de")
    mirror.faults["models.json"] = [503] * 1000
    server = start(models=[{"model": "firefox:en-de", "load": True}])
    with pytest.raises(LoadError, match="list of firefox cannot be read"):
        say(server)
    mirror.faults.clear()
    assert say(server) == AEPFEL


def flipped(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


FAULTS = {
    "wrong hash": (WEIGHTS, lambda body: gzip.compress(flipped(gzip.decompress(body))), "SHA-256"),
    "damaged": (WEIGHTS, flipped, "damaged|SHA-256"),
    "cut": (WEIGHTS, "cut", "cut short"),
    "cut before it was sent": (WEIGHTS, lambda body: body[:9000], "cut short"),
    "silent": (WEIGHTS, "silence", "stalled"),
    "stalled": (WEIGHTS, "pause", "stalled"),
    "trickle": (WEIGHTS, "trickle", "stalled"),
    "swollen": (WEIGHTS, lambda body: gzip.compress(bytes(2**24)), "larger than"),
    "too large": (WEIGHTS, lambda body: bytes(2**21), "larger than"),
    "busy": (WEIGHTS, 429, "HTTP 429"),
    "gone": (WEIGHTS, 404, "HTTP 404.*pull --update"),
    "a page for a tokenizer": ("/vocab.", lambda body: b"<html>", "not a SentencePiece model"),
}


@pytest.mark.parametrize(("part", "fault", "message"), FAULTS.values(), ids=FAULTS)
def test_a_failed_download_is_named_and_the_next_try_works(
    part, fault, message, mirror, start, monkeypatch
):
    mirror.add_firefox("en-de")
    server = start(["en", "de"], "firefox")
    mirror.faults[part] = [fault] * 3
    with (
        monkeypatch.context() as patch,
        pytest.raises(LoadError, match=f"en-de.*({message}).*next request"),
    ):
        patch.setattr(transfer, "STALL_SECONDS", 0.2 if message == "stalled" else 10)
        say(server)
    assert listed(server)["state"] == "failed"
    assert [path for path in disk_cache.root().glob("firefox*") if path.is_dir()] == []
    mirror.faults.clear()
    assert say(server) == AEPFEL


def test_a_passing_failure_is_retried_at_once(mirror, start):
    mirror.add_firefox("en-de")
    mirror.faults = {WEIGHTS: [503, "cut"], "models.json": [502]}
    assert say(start(["en", "de"])) == AEPFEL


@pytest.mark.parametrize("is_pulled", [False, True])
def test_what_failed_to_load_is_fetched_again(is_pulled, mirror, start, command):
    mirror.add_firefox("en-de")
    server = start(["en", "de"], "firefox")
    foreign = (RELEASED_MODELS / "marian/source.spm").read_bytes()
    mirror.faults["/vocab."] = [lambda body: foreign] * 100
    with pytest.raises((LoadError, SystemExit)):
        command("pull") if is_pulled else say(server)
    mirror.faults.clear()
    if is_pulled:
        command("pull")
    assert say(server) == AEPFEL


def test_a_wrong_tokenizer_from_the_hub_is_fetched_past_its_clients_cache(
    mirror, configure, command
):
    mirror.add_opus("en-de")
    configure(["en", "de"], "opus-mt")
    foreign = next((TOYS / "en-de").glob("*.spm")).read_bytes()
    # The client asks for the file's head, and then for the file.
    mirror.faults["source.spm"] = [lambda body: foreign] * 2
    assert "is ready" in command("pull")


def test_a_failure_to_load_loses_no_download_while_the_source_is_down(mirror, start):
    mirror.add_firefox("en-de")
    say(start(["en", "de"]))
    before = disk_cache.all_entries()
    mirror.faults["/"] = [503] * 100
    with pytest.raises(LoadError, match="no 'x'"):
        say(start(models=[{"model": "firefox:en-de", "ct2_translator_args": {"x": 1}}]))
    assert set(before) <= set(disk_cache.all_entries())
    assert say(start(["en", "de"])) == AEPFEL


def test_only_child_processes_look_up_proxies(mirror, start, monkeypatch):
    for module in (downloads, lists):
        monkeypatch.setattr(module, "isolated", isolated)
    monkeypatch.setattr(urllib.request, "getproxies", lambda: pytest.fail("in the server"))
    mirror.hub_has_list = False
    mirror.add_firefox("en-de")
    server = start(["en", "de"], limits={"request_timeout": 30})
    assert {"/api/models", INDEX} <= {path.partition("?")[0] for path in mirror.asked}
    assert say(server) == AEPFEL


def test_a_damaged_argos_package_is_not_kept(mirror, start):
    mirror.add_argos()
    server = start(["en", "de"])
    mirror.faults[".argosmodel"] = [flipped] * 3
    with pytest.raises(LoadError, match=r"argosmodel is cut short, or is no Argos package"):
        say(server, CAT)
    assert say(server, CAT) == KATZE


def test_a_full_disk_is_named_and_the_next_try_works(mirror, start, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    mirror.add_firefox("en-de")
    server = start(["en", "de"])
    with (
        monkeypatch.context() as patch,
        pytest.raises(LoadError, match=r"No space left.*Make room"),
    ):
        patch.setattr("pathlib.Path.write_bytes", write_half)
        say(server)
    assert say(server) == AEPFEL


def test_a_download_shows_its_progress_and_holds_up_no_other_pair(mirror, start, pool):
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    server = start(["en", "de"])
    mirror.faults[WEIGHTS] = ["pause"]
    waiting = [pool.submit(say, server) for _ in range(4)]
    wait_until(lambda: "download" in listed(server))
    download = listed(server)["download"]
    assert 0 < download["received"] < download["total"]
    assert say(server, AEPFEL, "en") == APPLES
    mirror.goes_on.set()
    assert [each.result() for each in waiting] == [AEPFEL] * 4
    assert "download" not in listed(server)
    assert sum(WEIGHTS in path for path in mirror.asked) == 1


def test_a_download_from_the_hub_shows_its_progress_too(mirror, start, pool, tmp_path):
    folder = shutil.copytree(RELEASED_MODELS / "marian", tmp_path / "large")
    # The hub's client reports only after each 10 MiB.
    with (folder / "model.safetensors").open("ab") as weights:
        weights.write(bytes(2**25))
    mirror.add_opus("en-de", folder=folder)
    server = start(["en", "de"])
    mirror.faults["safetensors"] = ["pause"] * 2
    loading = pool.submit(server.load_model, "en-de")
    wait_until(lambda: "download" in listed(server))
    assert 0 < listed(server)["download"]["received"] < 2**25 < listed(server)["download"]["total"]
    mirror.goes_on.set()
    loading.exception()


def test_only_two_conversions_run_at_once_and_a_converted_pair_passes_them(
    mirror, start, pool, monkeypatch
):
    def convert(function, *args):
        converting.append(args)
        assert goes_on.wait(30)
        function(*args)

    targets = ["de", "fr", "es", "it", "pt"]
    for target in targets:
        mirror.add_firefox(f"en-{target}")
    server = start("all")
    say(server)
    server.unload_model("en-de")
    converting, goes_on = [], threading.Event()
    monkeypatch.setattr(conversion, "isolated", convert)
    waiting = [pool.submit(say, server, target=target) for target in targets[1:]]
    wait_until(lambda: len(disk_cache.all_entries()) == 6 and len(converting) >= 2)
    assert (say(server), len(converting)) == (AEPFEL, 2)
    goes_on.set()
    assert [each.result() for each in waiting] == [AEPFEL] * 4


def test_a_proxy_is_used(mirror, start, monkeypatch):
    mirror.add_firefox("en-de")
    mirror.registry["baseUrl"] = "http://models.invalid"
    monkeypatch.setenv("http_proxy", mirror.url)
    settings = {"sources": ["firefox"], "firefox_url": "http://models.invalid/db/models.json"}
    assert say(start(["en", "de"], catalogue=settings)) == AEPFEL
    assert all(path.startswith("http://models.invalid/") for path in mirror.asked)


def test_a_list_cannot_name_a_local_file(mirror, start):
    mirror.add_firefox("en-de")
    mirror.registry["baseUrl"] = "file:///tmp"
    with pytest.raises(LoadError, match="no http or https address"):
        say(start(["en", "de"]))


def with_output_bias(token, value):
    """Change one value of the toy's `decoder_ff_logit_out_b`."""

    def change(data):
        _, count = struct.unpack_from("<QQ", data)
        headers = [struct.unpack_from("<4Q", data, 16 + 32 * n) for n in range(count)]
        names = data[16 + 32 * count :].split(b"\0")[:count]
        start = len(data) - sum(h[3] for h in headers[names.index(b"decoder_ff_logit_out_b") :])
        at = start + 4 * token
        return data[:at] + np.float32(value).tobytes() + data[at + 4 :]

    return change


@pytest.mark.parametrize(("token", "fault"), [(45, "loops"), (0, "writes nothing")])
def test_a_model_that_ignores_its_input_is_refused_by_name(token, fault, mirror, start, command):
    mirror.add_firefox("en-de", weights=with_output_bias(token, 100))
    mirror.add_firefox("de-en")
    server = start(["en", "de"])
    for _ in range(2):
        with pytest.raises(LoadError, match=f"firefox:en-de is broken: it {fault}"):
            say(server)
    assert say(server, AEPFEL, "en") == APPLES
    with pytest.raises(SystemExit, match="firefox:en-de is broken"):
        command("pull")


def test_an_untrained_model_serves_from_a_mirror_but_not_from_mozilla(
    mirror, start, tmp_path, monkeypatch, caplog
):
    seeded = write_seeded_firefox(tmp_path / "seeded", Shape(64, 128, 2, 2, pieces=600))
    mirror.add_firefox("en-de", seeded.parent)
    start(["en", "de"]).load_model("en-de")
    assert "untrained or broken" in caplog.text
    monkeypatch.setattr(firefox, "BASE_URL", mirror.url)
    with pytest.raises(LoadError, match="is broken"):
        start(["en", "de"]).load_model("en-de")


def test_nonsense_from_the_hub_is_refused_unless_the_config_names_it(mirror, start, tmp_path):
    folder = shutil.copytree(RELEASED_MODELS / "marian", tmp_path / "broken")
    settings = json.loads((folder / "generation_config.json").read_bytes())
    (folder / "generation_config.json").write_text(json.dumps(settings | {"bad_words_ids": [[0]]}))
    mirror.add_opus("en-de", folder=folder)
    server = start(["en", "de"], models=[{"model": str(folder), "name": "own"}])
    with pytest.raises(LoadError, match=r"opus-mt-en-de@\w+ is broken"):
        server.load_model("en-de")
    server.load_model("own")


def test_idle_models_unload_and_the_budget_evicts(mirror, start, monkeypatch):
    monkeypatch.setattr("translator_server.catalogue.entries.usable_memory", lambda: 400 * 2**20)
    monkeypatch.setattr("translator_server.catalogue.entries.IDLE_SECONDS", 0.5)
    mirror.add_firefox("en-de", TOYS / "en-de")
    mirror.add_firefox("de-en")
    server = start("all")
    assert (say(server), say(server, AEPFEL, "en")) == (AEPFEL, APPLES)
    assert not listed(server)["loaded"]
    wait_until(lambda: not listed(server, "de-en")["loaded"])
