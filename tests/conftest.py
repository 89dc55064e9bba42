import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stand_in import World, wait_until
from translator_server import TranslationServer
from translator_server.engines.cuda import gpu_count
from translator_server.web.app import build_app


def pytest_configure():
    # torch, transformers and Ray leave millions of objects, which each full collection rescans.
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "end_to_end":
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_count():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def no_store_of_the_user(tmp_path_factory):
    """A test that stores something gives its server a `data_dir` of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(80) as executor:
        yield executor


@pytest.fixture
def fake_server(world, pool, monkeypatch):
    """Starts a registry on the stand-in engine, and fails a test that leaks an engine."""
    monkeypatch.setenv("XDG_DATA_HOME", str(world.folder / "share"))
    servers = []

    def start(*models, cores=1, **top):
        world.write(*models, **top)
        servers.append(TranslationServer(world.backend(cores)))
        servers[-1].start(world.config_file)
        return servers[-1]

    yield start
    world.loading.set()
    world.decoding.set()
    world.hub_answers.set()
    pool.shutdown()
    for server in servers:
        server.close()
    wait_until(lambda: not world.live())


@pytest.fixture
def fake_client(fake_server):
    def start(*models, url_root="/translator", **top):
        server = fake_server(*models or [{"model": "one", "name": "first"}], **top)
        return build_app(server, url_root).test_client()

    return start
