"""`limits.disk_mb`. Two megabytes have room for two toy models, and not for three."""

import shutil

import pytest

from tests.catalogue.test_downloads import AEPFEL, CAT, KATZE, say
from tests.support.mirror import RELEASED_MODELS
from translator_server.loading import disk_cache

pytestmark = pytest.mark.slow

TARGETS = ("de", "es", "fr", "it")
TWO_MB = {"disk_mb": 2}


@pytest.fixture
def start_all(mirror, start):
    for target in TARGETS:
        mirror.add_firefox(f"en-{target}")
    return lambda **keys: start("all", "firefox", limits=TWO_MB, **keys)


def cached():
    return sorted({entry.name.split("-")[2] for entry in disk_cache.all_entries()})


def use(server, *targets):
    for target in targets:
        assert say(server, target=target) == AEPFEL
        server.unload_model(f"en-{target}")


def test_the_least_recently_used_go_and_come_back_on_request(start_all):
    use(start_all(), "de", "es", "de")
    restarted = start_all()
    use(restarted, "fr")
    assert cached() == ["de", "fr"]
    use(restarted, "es")
    assert cached() == ["es", "fr"]
    assert sum(map(disk_cache.folder_bytes, disk_cache.all_entries())) <= 2 * 2**20


def test_a_model_stays_for_as_long_as_any_server_has_it_loaded(start_all):
    one, other = start_all(), start_all()
    say(one)
    use(other, "de", "es", "fr")
    assert cached() == ["de", "fr"]
    for target in TARGETS:
        say(one, target=target)
    assert cached() == list(TARGETS)
    for target in TARGETS:
        one.unload_model(f"en-{target}")
    assert cached() == ["fr", "it"]


def test_a_clone_keeps_its_model_and_lets_it_go(start_all):
    server = start_all()
    clone, _ = server.clone_model("en-de", {"beam_size": 2})
    say(server, id=clone)
    use(server, "de", "es", "fr")
    assert cached() == ["de", "fr"]
    server.unload_model(clone)
    use(server, "es", "fr")
    assert cached() == ["es", "fr"]


@pytest.mark.parametrize("was_requested_first", [False, True])
def test_what_was_pulled_stays_and_does_not_count(was_requested_first, start_all, command):
    server = start_all()
    if was_requested_first:
        use(server, "de")
    command("pull", "--languages", "en,de")
    use(server, *TARGETS)
    assert cached() == ["de", "fr", "it"]


def test_a_model_that_the_config_names_stays(start_all):
    use(start_all(), "de")
    use(start_all(models=[{"model": "firefox:en-de", "name": "en-de"}]), *TARGETS)
    assert cached() == ["de", "fr", "it"]


def test_a_download_with_no_record_may_have_been_pulled_and_stays(start_all):
    server = start_all()
    use(server, "de")
    shutil.rmtree(disk_cache.root() / "on-request")
    use(server, *TARGETS)
    assert cached() == ["de", "fr", "it"]


def test_opus_mt_leaves_nothing_in_the_hub_clients_cache(mirror, start, tmp_path):
    folder = shutil.copytree(RELEASED_MODELS / "marian", tmp_path / "large")
    (folder / "added_tokens.json").write_text("{}" + " " * 2**21)
    mirror.add_opus("en-de", folder=folder)
    server = start(["en", "de"], "opus-mt", limits=TWO_MB)
    assert say(server, CAT) == KATZE
    assert list(tmp_path.glob("[ch]*/**/model.safetensors")) == []
    server.unload_model("en-de")
    assert disk_cache.all_entries() == []
