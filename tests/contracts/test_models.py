"""What `models.base.Model` promises, of a local, a Ray and a chat model; then what Ray adds.

The tests share a cluster, and most share model 0's deployment, as a replica takes seconds to start.
"""

import ast
import json
import shutil
import socket
import threading
import time
from contextlib import closing, contextmanager

import pytest

from tests.support.chat_endpoint import ChatEndpoint
from tests.support.ray_environment import needs_ray
from tests.support.stand_in import OPENNMT, TINY, wait_until
from translator_server import TranslationServer
from translator_server.cluster.startup import local_node
from translator_server.errors import (
    BadRequestError,
    ClientGoneError,
    ConfigError,
    ConflictError,
    DeadlineError,
    HookError,
    LoadError,
    OverloadedError,
    UnavailableError,
)
from translator_server.messages import Call, Item
from translator_server.models.backend import LocalBackend
from translator_server.models.loader import Loader
from translator_server.telemetry import metrics

RECORDED = json.loads((OPENNMT / "expected" / "transformer_ct2_beam1_nbest1.json").read_text())
SOURCES = [item["src"] for item in RECORDED["request"]]
TARGETS = [entry["tgt"] for entry in RECORDED["response"][0]]
SHOUTED = TARGETS[0].replace("habe", "HABE")
MORE_ANSWERS = {
    "five": "fünf",
    "I have bought five apples.": "Ich habe fünf Äpfel gekauft.",
    "He has seen nine houses.": "Er hat neun Häuser gesehen.",
    "She has sold ten apples.": "Sie hat zehn Äpfel verkauft.",
}
MODEL = {**TINY, "postprocess": ["tests.support.ray_hooks.act"]}
PATIENCE = 90
# Ray's own code uses what is deprecated, and leaves files open.
ON_RAY = [
    needs_ray,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning:ray"),
    pytest.mark.filterwarnings("ignore::FutureWarning:ray"),
]


@pytest.fixture(scope="module")
def cluster():
    import ray

    # Else Ray would look for a route to the internet, to find this machine's address.
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    with local_node(cpus=2) as address:
        yield address
        ray.shutdown()


@pytest.fixture(params=["local", pytest.param("ray", marks=ON_RAY)])
def kind(request):
    return request.param


def on_ray(test):
    return pytest.mark.parametrize("kind", [pytest.param("ray", marks=ON_RAY)])(test)


# The other tests are of weights, devices, beams or the batcher, which a chat model lacks.
on_chat_too = pytest.mark.parametrize("kind", ["local", pytest.param("ray", marks=ON_RAY), "chat"])


@pytest.fixture
def endpoint():
    """Answers as the tiny model does."""
    answers = dict(zip(SOURCES, TARGETS, strict=True)) | MORE_ANSWERS
    with closing(ChatEndpoint()) as endpoint:
        endpoint.default = lambda prompt: answers[prompt.splitlines()[-1]]
        yield endpoint


def as_chat(model, endpoint):
    shared = {key: model[key] for key in model.keys() & {"id", "name", "load", "postprocess"}}
    return endpoint.entry(source="en", target="de", **shared)


@pytest.fixture
def config(kind, tmp_path, request):
    def write(*models, **top):
        if kind == "chat":
            models = [as_chat(model, request.getfixturevalue("endpoint")) for model in models]
        (tmp_path / "conf.json").write_text(json.dumps({"models": models, **top}))
        return tmp_path / "conf.json"

    return write


@pytest.fixture
def start(kind, config, request):
    def start(*models, **top):
        if kind == "ray":
            from translator_server.cluster.model import RayBackend

            server = TranslationServer(RayBackend(request.getfixturevalue("cluster")))
        else:
            server = TranslationServer(LocalBackend(Loader(cores=1)))
        request.addfinalizer(server.close)
        server.start(config(*models or [MODEL], **top))
        return server

    return start


def texts(server, sources=SOURCES, model=0, call=None, **fields):
    results = server.translate([Item(source, model, fields=fields) for source in sources], call)
    return [result.translations[0].text for result in results]


def told(server, what, model=0, call=None):
    return ast.literal_eval(texts(server, ["five"], model, call, tell=what)[0])


def shouting(folder):
    """Other weights, which write one word in capitals."""
    shutil.copytree(TINY["ct2_model"], folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    vocabulary = folder / "target_vocabulary.json"
    vocabulary.write_text(vocabulary.read_text().replace('habe"', 'HABE"'))
    return str(folder)


@contextmanager
def traffic(server, pool):
    """Gives the answers to requests that run throughout the block. None may fail."""
    answers, stop = [], threading.Event()

    def client():
        while not stop.wait(0.02):
            answers.extend(texts(server, SOURCES[:1]))

    clients = [pool.submit(client) for _ in range(3)]
    try:
        wait_until(lambda: answers, PATIENCE)
        yield answers
    finally:
        stop.set()
        for each in clients:
            each.result()


def sample(name):
    lines = metrics.exposition([]).decode().splitlines()
    start = f'translator_{name}{{model="counted"}} '
    return next((float(line.removeprefix(start)) for line in lines if line.startswith(start)), 0)


def applications():
    from ray import serve

    return serve.status().applications


@on_chat_too
def test_translations_are_opennmts_and_are_counted(start, kind):
    server = start({**MODEL, "name": "counted", "cache_size": 0})
    before = sample("sentences_total")
    assert texts(server) == TARGETS
    status = server.model(0).status()
    place = ("remote", "chat") if kind == "chat" else ("cpu", "ctranslate2")
    assert (status.state, status.device, status.engine) == ("ready", *place)
    assert status.translated == sample("sentences_total") - before == len(SOURCES)
    assert kind == "chat" or sample("batch_sentences_sum") >= len(SOURCES)


@on_chat_too
def test_a_large_request_keeps_its_order(start):
    assert texts(start(), SOURCES * 20) == TARGETS * 20


@on_chat_too
def test_a_document_streams_in_pieces_that_join(start):
    server = start({**TINY, "text": "document"})
    item = Item("I have bought five apples.\n\nHe has seen nine houses.  She has sold ten apples.")
    pieces = list(server.stream([item], Call(streaming=True)))
    assert [bool(piece.result) for piece in pieces] == [False, False, True]
    whole = server.translate([item])[0].translations[0].text
    assert (
        "".join(piece.text for piece in pieces) == pieces[-1].result.translations[0].text == whole
    )


def test_errors_keep_their_kind_and_harm_nothing(start):
    server = start()
    with pytest.raises(HookError, match=r"tests\.support\.ray_hooks\.act"):
        texts(server, tell="nonsense")
    with pytest.raises(BadRequestError, match="takes its text raw"):
        server.translate([Item("five", format="html")])
    model, refused = server.model(0), {"ct2_translate_batch_args": {"use_vmap": True}}
    with pytest.raises(LoadError) as raised:
        model.reload(model.config.model_copy(update=refused))
    assert isinstance(raised.value.__cause__, BadRequestError)
    assert texts(server) == TARGETS


@on_chat_too
def test_a_clone_and_a_new_config_serve_with_no_failed_request(start, config, pool):
    server = start()
    clone, _ = server.clone_model(0)
    with traffic(server, pool) as answers:
        config({**MODEL, "name": "renamed"})
        assert 0 in server.reload()["changed"]
        assert texts(server, model="renamed") == texts(server, model=clone) == TARGETS
    assert set(answers) == {TARGETS[0]}


def test_the_call_reaches_the_batcher(start):
    trace = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    call = Call("request-7", deadline=time.monotonic() + 1000, trace=trace)
    [(request_id, carried, seconds_left)] = told(start(), "calls", call=call)
    assert (request_id, carried) == ("request-7", trace)
    assert 0 < seconds_left < 1000


@on_chat_too
def test_a_deadline_or_a_client_that_has_gone_ends_a_request(start):
    def gone():
        raise ClientGoneError

    server, many = start({**MODEL, "cache_size": 0}), SOURCES * 100
    with pytest.raises(DeadlineError):
        texts(server, call=Call(deadline=time.monotonic()))
    with pytest.raises(ClientGoneError):
        texts(server, many, call=Call(check=gone))
    assert texts(server) == TARGETS


def test_closing_a_stream_drops_the_work_that_is_left(start, tmp_path):
    server, tally = start(), tmp_path / "tally"
    items = [Item("five", fields={"pause": 0.1, "tally": str(tally)})] * 1000
    with closing(server.stream(items, Call(streaming=True))) as pieces:
        next(pieces)
    call = Call(deadline=time.monotonic() + 1000)
    wait_until(lambda: len(told(server, "calls", call=call)) == 1, PATIENCE / 2)
    assert len(tally.read_text()) < len(items)


def test_a_clone_has_its_own_options_and_its_parents_weights(start):
    server = start()
    opened = told(server, "engines opened")
    clone, _ = server.clone_model(0, {"n_best": 3, "beam_size": 5})
    assert told(server, "engines opened", clone) == opened
    results = server.translate([Item("five", clone), Item("five", 0)])
    assert [len(result.translations) for result in results] == [3, 1]
    server.delete_model(clone)
    assert server.model(0).loaded


def test_new_options_take_effect_on_the_same_weights(start, config):
    server = start()
    opened = told(server, "engines opened")
    config({**MODEL, "opt": {"beam_size": 2, "n_best": 2}})
    assert server.reload()["changed"] == [0]
    assert len(server.translate([Item("five")])[0].translations) == 2
    assert told(server, "engines opened") == opened


def test_new_weights_come_in_with_no_failed_request(start, config, pool, tmp_path):
    server = start()
    with traffic(server, pool) as answers:
        config({**MODEL, "ct2_model": shouting(tmp_path / "new")})
        server.reload()
        assert texts(server, SOURCES[:1]) == [SHOUTED]
    assert set(answers) <= {TARGETS[0], SHOUTED}


def test_weights_are_read_again_and_broken_ones_change_nothing(start, tmp_path):
    folder = shutil.copytree(TINY["ct2_model"], tmp_path / "own", copy_function=shutil.copyfile)
    server = start({**MODEL, "ct2_model": str(folder)})
    clone, _ = server.clone_model(0, {"max_length": 99})
    shouting(folder)
    server.reload_model(0)
    assert texts(server, SOURCES[:1]) == texts(server, SOURCES[:1], clone) == [SHOUTED]
    (folder / "model.bin").write_bytes(b"broken")
    with pytest.raises(LoadError):
        server.reload_model(0)
    assert texts(server, SOURCES[:1]) == [SHOUTED]


def test_without_a_gpu_the_model_stays_where_it_is(start):
    model = (server := start()).model(0)
    with pytest.raises(ConflictError, match="stays where it is"):
        model.to_gpu(99)
    model.to_cpu()
    model.to_cpu(stay=True)
    assert model.loaded
    assert texts(server) == TARGETS


@on_chat_too
def test_an_unload_lets_a_request_finish_and_the_next_one_loads(start):
    model = (server := start()).model(0)
    items = [Item(source, fields={"pause": 0.002}) for source in SOURCES]
    pieces = server.stream(items, Call(streaming=True))
    first = next(pieces)
    model.unload()
    assert (model.loaded, model.status().state) == (False, "unloaded")
    assert [piece.text for piece in (first, *pieces)] == TARGETS
    assert not model.loaded
    assert texts(server) == TARGETS
    wait_until(lambda: model.loaded, PATIENCE)
    model.unload()
    # Long enough for a replica to begin to stop, and not for it to be gone.
    time.sleep(0.2)
    model.load()
    assert model.loaded


def test_a_missing_model_fails_by_name_and_loads_once_it_is_there(start, kind, tmp_path):
    path = tmp_path / "late"
    server = start({**MODEL, "id": 1, "ct2_model": str(path), "load": False})
    with pytest.raises(LoadError) as raised:
        server.load_model(1)
    status = server.model(1).status()
    assert (status.state, status.error) == ("failed", str(raised.value))
    assert str(path) in status.error
    assert (socket.gethostname() in status.error.split(":")[0]) == (kind == "ray")
    shutil.copytree(TINY["ct2_model"], path)
    assert texts(server, model=1) == TARGETS
    assert server.model(1).status().error is None
    server.unload_model(1)


@on_ray
def test_a_front_leaves_its_replicas_to_the_next(start):
    first = start()
    pid = told(first, "pid")
    first.close()
    second, third = (
        start({**MODEL, "load": False}),
        start(),
    )
    assert second.model(0).status().replicas == 1
    assert told(second, "pid") == told(third, "pid") == pid


@on_ray
def test_a_chat_model_stays_on_the_front_and_falls_back_on_a_replica(start, endpoint):
    server = start({**MODEL, "source": "en", "target": "de"}, endpoint.entry(load=True))
    endpoint.script = [SHOUTED, "", ""]
    item = Item(SOURCES[0], source="en", target="de", formality="less")
    steered, fallen_back = server.translate([item]) + server.translate([item])
    assert (steered.translations[0].text, steered.warnings) == (SHOUTED, ())
    assert fallen_back.translations[0].text == TARGETS[0]
    assert [notice.code for notice in fallen_back.warnings] == ["fallback_used"]
    # An earlier test's model 1 may still be stopping.
    wait_until(lambda: "translator-1" not in applications(), PATIENCE)


@on_ray
def test_the_polls_of_serve_go_on_after_an_unexpected_error(start, monkeypatch):
    from translator_server.cluster.deployment import Cluster

    start({**MODEL, "load": False})
    polls = []
    monkeypatch.setattr(Cluster, "refresh", lambda cluster: polls.append(cluster) or {}["surprise"])
    wait_until(lambda: len(polls) > len(set(polls)))


@on_ray
def test_a_front_with_a_wrong_config_harms_no_other(start):
    sound = start()
    pid = told(sound, "pid")
    wrong = start({**MODEL, "ct2_model": "/nowhere"})
    assert wrong.model(0).status().state == "failed"
    sound.reload_model(0)
    assert told(sound, "pid") == pid


@on_ray
def test_one_fronts_idle_timeout_spares_what_another_uses(start, pool):
    busy = start()
    pid = told(busy, "pid")
    with traffic(busy, pool):
        idle = start({**MODEL, "timeout": 2, "on_timeout": "unload"})
        time.sleep(2.1)
        idle.model(0).sweep()
        assert idle.model(0).loaded
    assert told(busy, "pid") == pid


@on_ray
def test_two_replicas_share_a_request_and_one_may_die(start, config, pool, tmp_path):
    server = start()
    config({**MODEL, "replicas": 2})
    server.reload()
    wait_until(lambda: server.model(0).status().replicas == 2, PATIENCE)
    long = ["five" + " " * 8000] * 12
    wait_until(lambda: len(set(texts(server, long, tell="pid"))) == 2, PATIENCE)

    items = [Item(source, fields={"pause": 0.002}) for source in SOURCES]
    items[-1] = Item(SOURCES[-1], fields={"pause": 0.2, "die_once": str(tmp_path / "died")})
    with traffic(server, pool):
        pieces = list(server.stream(items, Call(streaming=True)))
    assert (tmp_path / "died").exists()
    assert [piece.text for piece in pieces] == TARGETS
    config(MODEL)
    server.reload()
    wait_until(lambda: server.model(0).status().replicas == 1, PATIENCE)


@on_ray
def test_with_no_room_requests_are_refused_until_there_is(start, config):
    server = start(
        {**MODEL, "id": 2, "load": False, "replicas": {"cpus": 64}},
        limits={"lock_timeout": 3},
    )
    with pytest.raises(UnavailableError, match="No replica"):
        texts(server, model=2, call=Call(deadline=time.monotonic() + 0.2))
    with pytest.raises(UnavailableError, match="has room"):
        texts(server, model=2)
    assert "has room" in server.model(2).status().error
    config({**MODEL, "id": 2}, limits={"lock_timeout": PATIENCE})
    server.reload()
    assert texts(server, model=2) == TARGETS
    server.unload_model(2)


@on_ray
def test_a_full_queue_is_an_overload(start, pool):
    server = start(
        {**MODEL, "id": 3, "load": False, "replicas": {"cpus": 64}},
        limits={"lock_timeout": 1000, "max_concurrent_requests": 8},
    )
    refused = threading.Event()

    def check():
        if refused.is_set():
            raise ClientGoneError

    waiting = [pool.submit(texts, server, ["five"], 3, Call(check=check)) for _ in range(9)]
    try:
        wait_until(lambda: any(each.done() for each in waiting), PATIENCE)
    finally:
        refused.set()
    kinds = [type(each.exception()) for each in waiting]
    assert (kinds.count(OverloadedError), kinds.count(ClientGoneError)) == (1, 8)
    server.unload_model(3)


@on_ray
def test_a_model_that_leaves_the_config_frees_its_replicas(start, config):
    server = start()
    config({**MODEL, "ct2_model": "/nowhere"})
    with pytest.raises(ConfigError, match="Nothing has changed"):
        server.reload()
    assert "translator-0" in applications()
    config()
    server.reload()
    wait_until(lambda: "translator-0" not in applications(), PATIENCE)


def test_an_idle_model_is_unloaded(start, kind):
    server = start({**MODEL, "timeout": 0.5, "on_timeout": "unload"})
    assert texts(server) == TARGETS
    wait_until(lambda: not server.model(0).loaded, PATIENCE)
    if kind == "ray":
        wait_until(lambda: "translator-0" not in applications(), PATIENCE)
