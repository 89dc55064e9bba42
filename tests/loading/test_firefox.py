"""Firefox's models through the whole server, on toy models that three other decoders agree on."""

import gzip
import json
import shutil

import numpy as np
import pytest

from benchmarks.real_firefox import PAIRS, model_folder
from benchmarks.seeded_firefox import write_seeded_firefox
from tests.support.stand_in import ROOT
from tests.support.tiny_models import serving
from translator_server.engines.onnx import engine
from translator_server.errors import ConflictError, LoadError
from translator_server.loading import conversion
from translator_server.messages import Item
from translator_server.models import loader
from translator_server.weights.vocabulary_fit import is_another_models

TOYS = ROOT / "tests/support/firefox"
APPLES, AEPFEL = "I have bought nine red apples.", "Ich habe neun rote Äpfel gekauft."


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "firefox"))
    monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TOYS / "en-de", tmp_path / "own")


def say(server, text=APPLES, **keys):
    return server.run([{"src": text, **keys}])[0][0]


@pytest.mark.parametrize("keys", [{}, {"engine": "onnx"}, {"compute_type": "float32"}], ids=str)
@pytest.mark.parametrize("pair", ["en-de", "de-en"])
def test_every_sentence_is_right_and_the_same_alone_and_under_load(pair, keys, tmp_path, pool):
    expected = json.loads((TOYS / pair / "expected.json").read_bytes())
    cases = expected["sentences"] + expected["byte_sentences"]
    entry = {"model": str(TOYS / pair), "cache_size": 0, **keys}
    items = [{"src": case["src"]} for case in cases]
    with serving(tmp_path, entry) as server:
        alone = [server.run([item])[:2] for item in items]
        assert [texts[0] for texts, _ in alone] == [case["tgt"] for case in cases]
        large = pool.submit(server.run, items * 3)
        assert list(pool.map(lambda item: server.run([item])[:2], items)) == alone
        assert large.result()[1] == [scores[0] for _, scores in alone] * 3
        languages = server.list_models()[0]["languages"]
        assert f"{languages['source']}-{languages['target']}" == pair


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_beam_keeps_each_paths_own_state(tmp_path, precision):
    entry = {"model": str(TOYS / "en-de"), "compute_type": precision}
    cases = json.loads((TOYS / "en-de/expected.json").read_bytes())["sentences"]
    with serving(tmp_path, entry) as server:
        greedy = server.run([{"src": case["src"]} for case in cases])
        beam = server.run([{"src": case["src"], "opt": {"beam_size": 4}} for case in cases])
    assert beam[:2] == (greedy[0], pytest.approx(greedy[1], abs=1e-4))


def test_tags_follow_their_words(tmp_path):
    with serving(tmp_path, {"model": str(TOYS / "en-de")}) as server:
        found = say(server, "I have <b>bought</b> nine <i>red apples</i>.", format="html")
    assert found == "Ich habe neun <i>rote Äpfel</i> <b>gekauft</b>."


@pytest.mark.parametrize("keeps_originals", [False, True])
def test_gzipped_files_give_the_same(folder, tmp_path, keeps_originals):
    for file in list(folder.iterdir()):
        file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        if not keeps_originals:
            file.unlink()
    with serving(tmp_path, {"model": str(folder)}) as server:
        assert say(server) == AEPFEL


@pytest.mark.parametrize(
    ("name", "pair"), [("zh_hanten", ("zh-Hant", "en")), ("ennb", ("en", "nb"))]
)
def test_the_pair_is_in_the_files_name(folder, tmp_path, name, pair):
    next(folder.glob("model.*")).rename(folder / f"model.{name}.intgemm.alphas.bin")
    with serving(tmp_path, {"model": str(folder)}) as server:
        languages = server.list_models()[0]["languages"]
    assert (languages["source"], languages["target"]) == pair


def test_the_configs_pair_overrides_the_files_name(tmp_path):
    with serving(tmp_path, {"model": str(TOYS / "en-de"), "target": "lb"}) as server:
        assert say(server, source="en", target="lb") == AEPFEL


def edit(file, change):
    file.write_bytes(change(file.read_bytes()))


WEIGHTS = "model.ende.intgemm.alphas.bin"
DAMAGE = {
    "cut short": lambda at: edit(at / WEIGHTS, lambda data: data[:-5000]),
    "no Firefox model": lambda at: edit(at / WEIGHTS, lambda data: b"<html>" + data),
    "dec-cell: lstm": lambda at: edit(at / WEIGHTS, lambda d: d.replace(b": ssru", b": lstm")),
    "lacks 'decoder_l1_rnn_Wf'": lambda at: edit(
        at / WEIGHTS, lambda data: data.replace(b"l1_rnn_Wf\0", b"l1_rnn_Wx\0")
    ),
    "lacks 'encoder_l1_ffn_b1'": lambda at: edit(
        at / WEIGHTS, lambda data: data.replace(b"encoder_l1_ffn_b1", b"encoder_l1_ffn_bx")
    ),
    "lacks 'decoder_l3": lambda at: edit(
        at / WEIGHTS, lambda data: data.replace(b"dec-depth: 2", b"dec-depth: 3")
    ),
    "has 'decoder_l2": lambda at: edit(
        at / WEIGHTS, lambda data: data.replace(b"dec-depth: 2", b"dec-depth: 1")
    ),
    "one vocab": lambda at: (at / "vocab.ende.spm").unlink(),
    "one model": lambda at: shutil.copy(at / WEIGHTS, at / "model.enfr.intgemm.alphas.bin"),
    "came with the model": lambda at: shutil.copy(
        TOYS / "de-en/trgvocab.deen.spm", at / "vocab.ende.spm"
    ),
    "cut short or damaged": lambda at: (at / WEIGHTS).rename(at / f"{WEIGHTS}.gz"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_folder_is_named(folder, tmp_path, message):
    DAMAGE[message](folder)
    with (
        serving(tmp_path, {"model": str(folder)}) as server,
        pytest.raises(LoadError, match=message),
    ):
        say(server)


def test_naming_the_weights_is_told_to_name_their_folder(folder, tmp_path):
    with (
        serving(tmp_path, {"model": str(folder / WEIGHTS)}) as server,
        pytest.raises(LoadError, match="name its folder"),
    ):
        say(server)


@pytest.mark.parametrize(("pair", "other"), [PAIRS, PAIRS[::-1]])
def test_another_real_vocabulary_of_the_same_size_is_refused(pair, other, tmp_path):
    folder = shutil.copytree(model_folder(pair), tmp_path / "mixed")
    shutil.copy(*model_folder(other).glob("*.spm"), *folder.glob("*.spm"))
    with (
        serving(tmp_path, {"model": str(folder)}) as server,
        pytest.raises(LoadError, match="trained with another vocabulary"),
    ):
        say(server)


def test_untrained_weights_take_any_vocabulary():
    vocabulary = [f"{letter}{number}" for letter in "aA" for number in range(1000)]
    assert not is_another_models(vocabulary, np.random.default_rng(0).normal(size=(2000, 256)))


@pytest.mark.parametrize("has_gpu", [False, True])
@pytest.mark.parametrize("load", [False, True])
def test_there_is_no_gpu_engine_and_the_model_serves_on(tmp_path, monkeypatch, has_gpu, load):
    if has_gpu:
        monkeypatch.setattr(loader.Loader, "missing_gpu", lambda *_: None)
        monkeypatch.setattr(
            loader.Loader, "resolve", lambda _, name: name.replace("auto", "cuda:0")
        )
    with serving(
        tmp_path, {"model": str(TOYS / "en-de"), "device": "auto", "load": load}
    ) as server:
        with pytest.raises(ConflictError, match="no engine for a GPU"):
            server.models[0].to_gpu()
        assert (say(server), server.list_models()[0]["device"]) == (AEPFEL, "cpu")


@pytest.mark.slow
def test_a_seeded_model_of_a_real_shape_has_the_published_size_and_loads(tmp_path):
    assert write_seeded_firefox(tmp_path / "model").stat().st_size == 31_561_787
    with serving(tmp_path, {"model": str(tmp_path / "model"), "text": "raw"}) as server:
        (result,) = server.translate([Item("hello world", opt={"max_length": 7})])
    assert result.target_tokens == 7


@pytest.mark.parametrize(
    ("precision", "advice"),
    [("int8", "again, or set 'compute_type' to float32."), ("float32", "again.")],
)
def test_a_failed_self_check_advises_only_what_can_help(precision, advice, tmp_path, monkeypatch):
    monkeypatch.setitem(engine.TOLERANCE, precision, -1)
    entry = {"model": str(TOYS / "en-de"), "compute_type": precision, "engine": "onnx"}
    with pytest.raises(LoadError, match="self-check") as raised, serving(tmp_path, entry) as server:
        say(server)
    assert str(raised.value).endswith(advice)
