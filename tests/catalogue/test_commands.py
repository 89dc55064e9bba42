"""`languages`, `pull`, `cache` and `--version`."""

import json
import shutil

import pytest

from tests.compat.test_released_files import home  # noqa: F401
from tests.support.mirror import TOYS
from tests.support.stand_in import ROOT
from translator_server import __version__, catalogue, cli
from translator_server.engines import native
from translator_server.loading import disk_cache

pytestmark = pytest.mark.slow


def rows(printed):
    return {line.split()[0]: " ".join(line.split()[1:]) for line in printed.splitlines()[1:]}


def labels():
    return sorted(map(disk_cache.label_of, disk_cache.all_entries()))


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"translator-server {__version__}\n"


def test_languages_lists_what_is_on_offer_and_what_is_downloaded(mirror, configure, command):
    mirror.add_firefox("en-de")
    mirror.add_opus("es-en")
    mirror.add_argos("en", "pb")
    configure()
    assert rows(command("languages")) == {
        "en-de": "English to German firefox 0.2 MB MPL-2.0 0.867 no",
        "en-pt-BR": "English to Portuguese (Brazil) argos ? ? ? no",
        "es-en": "Spanish to English opus-mt ~300 MB apache-2.0 ? no",
    }
    command("pull", "--languages", "en,de")
    assert rows(command("languages", "DE")) == {
        "en-de": "English to German firefox 0.2 MB MPL-2.0 0.867 yes"
    }
    assert command("languages", "es", "de").endswith(
        "Through English: es-de\nNot on offer: de-es\n"
    )
    with pytest.raises(SystemExit, match="no model for cy"):
        command("languages", "cy")
    with pytest.raises(SystemExit, match="no model for a pair of en, cy"):
        command("languages", "en", "cy")


def test_pull_says_when_it_has_nothing_to_do(configure, command):
    configure()
    assert "nothing to pull" in command("pull")


def test_pull_goes_on_past_a_failed_pair(mirror, configure, command):
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    mirror.faults["model.deen"] = [404]
    configure(["en", "de"])
    with pytest.raises(SystemExit, match=r"model de-en: firefox:de-en cannot be downloaded"):
        command("pull")
    assert {label[:13] for label in labels()} == {"firefox-en-de"}
    assert {"firefox-en-de-download", "firefox-en-de-onnx-int8"} <= set(labels())


def test_a_mirror_may_lack_the_shortlist_and_a_later_pull_fetches_it(mirror, configure, command):
    def shortlists():
        return list(disk_cache.root().glob("*-download-*/lex.*"))

    mirror.add_firefox("en-de")
    mirror.faults["/lex."] = [404]
    config = configure(models=[{"model": "firefox:en-de"}])
    assert "is ready" in command("pull")
    assert shortlists() == []
    command("pull")
    (shortlist,) = shortlists()
    assert catalogue.prepare(catalogue.read_config(config).models[0]).shortlist == shortlist
    mirror.asked.clear()
    command("pull")
    assert mirror.asked == []


def test_check_needs_no_network(mirror, configure, command):
    configure(["en", "de"], models=[{"model": "firefox:en-fr"}])
    assert command("check").endswith("is valid, with 1 model. Languages: en, de.\n")
    assert mirror.asked == []


def test_prune_removes_what_an_update_or_the_config_has_left_behind(mirror, configure, command):
    mirror.add_firefox("en-de")
    mirror.add_firefox("de-en")
    mirror.add_argos()
    configure(["en", "de"], models=[{"model": "firefox:de-en", "compute_type": "float32"}])
    command("pull")
    configure(["en", "de"], models=[{"model": "argos:en-de"}])
    command("pull")
    (disk_cache.root() / "notes").mkdir()
    assert rows(command("cache", "list"))["firefox-en-de"].split()[2:4] == ["no", "download"]
    mirror.asked.clear()
    command("cache", "prune")
    native_forms = ["native-int8"] if native.is_fastest() else []
    forms = ["download", *native_forms, "onnx-float32", "onnx-int8"]
    assert labels() == ["argos-en-de-download", *(f"firefox-de-en-{form}" for form in forms)]
    command("pull")
    assert (mirror.asked, (disk_cache.root() / "notes").exists()) == ([], True)

    mirror.add_firefox("de-en", TOYS / "en-de")
    command("pull", "--update")
    assert command("cache", "prune").count("Removed firefox-de-en") == len(forms)
    assert len(labels()) == len(forms)


@pytest.mark.parametrize("in_checkout", [False, True])
def test_prune_is_refused_without_a_config(
    in_checkout, mirror, configure, command, tmp_path, monkeypatch
):
    mirror.add_firefox("en-de")
    configure(["en", "de"])
    command("pull")
    pulled = labels()
    monkeypatch.chdir(ROOT if in_checkout else tmp_path / "cache")
    with pytest.raises(SystemExit, match="with -c, or its --languages"):
        cli.main(["cache", "prune"])
    monkeypatch.chdir(tmp_path)
    cli.main(["cache", "prune"])
    assert labels() == pulled != []


def test_prune_is_refused_with_a_config_that_names_only_a_mirror(mirror, configure, command):
    mirror.add_firefox("en-de")
    configure()
    command("pull", "--languages", "en,de")
    pulled = labels()
    with pytest.raises(SystemExit, match="Add the server's --languages"):
        command("cache", "prune")
    assert labels() == pulled != []


def test_a_released_cache_is_listed_by_model_and_pruned_only_of_the_unused(home, capsys):  # noqa: F811
    def run(*words):
        cli.main([*words, "-c", "conf.json"])
        return capsys.readouterr().out

    before = labels()
    listed = rows(run("cache", "list"))
    assert {"hf:owner/tiny", "marian", "letters.pt", "en_de.argosmodel"} <= listed.keys()
    assert " no " not in str(listed)
    # One entry keeps its model's conversions for every engine and precision.
    config = json.loads((home / "conf.json").read_bytes())
    models = [model for model in config["models"] if not model["name"].startswith("hub-")]
    (home / "conf.json").write_text(json.dumps(config | {"models": models}))
    run("cache", "prune")
    assert labels() == before

    shutil.move(home / "models", home / "unmounted")
    with pytest.raises(SystemExit, match="Nothing was removed"):
        run("cache", "prune")
    shutil.move(home / "unmounted", home / "models")
    (home / "conf.json").write_text(json.dumps(config | {"models": models[1:]}))
    assert rows(run("cache", "list"))["owner-tiny"].count(" MB") == 7
    run("cache", "prune")
    assert labels() == [label for label in before if "tiny" not in label]
