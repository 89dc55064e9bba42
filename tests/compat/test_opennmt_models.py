"""OpenNMT-py's checkpoints give the translations and scores that OpenNMT-py gave."""

import importlib.util
import json
import shutil
from contextlib import closing

import pytest

from tests.support import opennmt
from tests.support.opennmt import (
    AEPFEL,
    APPLES,
    CT2,
    DATA,
    LSTM,
    ON_TORCH,
    PIECES,
    TRANSFORMER,
    altered,
    best,
    recorded,
    translate,
    write_config,
)
from translator_server import TranslationServer, loading
from translator_server.bundle import Frame
from translator_server.errors import LoadError

own_cache, serve = opennmt.own_cache, opennmt.serve

needs_pyonmttok = pytest.mark.skipif(
    not importlib.util.find_spec("pyonmttok"), reason="needs the 'pyonmttok' extra"
)
VARIANTS = recorded("variants/expected.json")


def with_extras(name, is_rnn):
    marks = []
    if is_rnn:
        marks += ON_TORCH
    if "bpe" in name:
        marks.append(needs_pyonmttok)
    return pytest.param(name, marks=marks)


@pytest.fixture(scope="module")
def recorded_server(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("opennmt"), recorded("conf.json")["models"])
    with closing(TranslationServer()) as server:
        server.start(config)
        yield server


@pytest.mark.parametrize(
    "name",
    [with_extras(p.stem, "transformer" not in p.stem) for p in sorted(DATA.glob("expected/*"))],
)
def test_recorded_translations(recorded_server, name):
    recording = recorded(f"expected/{name}.json")
    texts, scores, n_best, _ = recorded_server.run(recording["request"])
    assert n_best == len(recording["response"])
    firsts = zip(texts[::n_best], scores[::n_best], recording["response"][0], strict=True)
    same = [(score, old["pred_score"]) for text, score, old in firsts if text == old["tgt"]]
    assert len(same) >= (40 if "beam1" in name else 38)
    # At beam 1, version 1.2.0 reported only the last token's log-probability.
    if name != "old12_transformer_beam1_nbest1":
        assert max(abs(ours - theirs) for ours, theirs in same) < 0.001


@pytest.mark.parametrize(
    "name",
    [with_extras(name, "transformer" not in VARIANTS[name]["training"]) for name in VARIANTS],
)
def test_other_architectures(serve, name):
    sources, texts, scores = zip(*VARIANTS[name]["translations"], strict=True)
    opt = {"beam_size": VARIANTS[name]["beam_size"], "max_length": 12}
    server = serve({"model": f"variants/{name}.pt", "opt": opt})
    ours, our_scores, _, _ = server.run([{"src": source} for source in sources])
    assert ours == list(texts)
    assert our_scores == pytest.approx(scores, abs=0.001)


def test_a_transformer_converts_once_and_again_when_it_changes(serve, tmp_path):
    path = shutil.copy(DATA / "transformer/model.pt", tmp_path)
    config = serve({**TRANSFORMER, "model": str(path)}).models[0].config
    folder = loading.prepare(config).path
    written = (folder / "model.bin").stat().st_mtime_ns
    assert (loading.prepare(config).path / "model.bin").stat().st_mtime_ns == written
    shutil.copy(DATA / "old12_transformer/model.pt", path)
    assert loading.prepare(config).path != folder


def test_precision_quantizes(serve):
    server = serve(TRANSFORMER, {**TRANSFORMER, "opt": {"precision": "int8"}})
    full, small = (loading.prepare(model.config).weight_bytes for model in server.models.values())
    assert small < full
    assert best(translate(server, APPLES, id=1)) == [AEPFEL]


def test_each_side_has_its_own_tokenizer(serve):
    pytest.importorskip("pyonmttok", reason="needs the 'pyonmttok' extra")
    sides = {"src": PIECES, "tgt": {"type": "pyonmttok", "mode": "space", "params": {}}}
    server = serve({**TRANSFORMER, "tokenizer": sides})
    assert best(translate(server, "fifty-six")) == ["▁sechs u nd fünfzig"]


@pytest.mark.slow
def test_the_source_tokenizer_alone_serves_a_target_with_other_pieces(serve, tmp_path):
    def respell(saved):
        saved["vocab"]["tgt"] = [t if t[0] == "<" else t.upper() for t in saved["vocab"]["tgt"]]

    path = altered("transformer/model.pt", tmp_path / "m.pt", respell)
    assert best(translate(serve({**TRANSFORMER, "model": path}), APPLES)) == [AEPFEL.upper()]


def test_a_folder_with_language_tags_of_its_own_is_not_taken_for_madlad(serve, tmp_path):
    path = shutil.copytree(DATA / "transformer_ct2", tmp_path / "tagged")
    tokens = recorded("transformer_ct2/source_vocabulary.json")
    (path / "source_vocabulary.json").write_text(json.dumps([*tokens[:-1], "<2de>"]))
    config = serve({**CT2, "ct2_model": str(path), "target": "de"}).models[0].config
    assert loading.prepare(config).frame(None, "de") == Frame()


def assert_refused(server, reason):
    """Model 0 is refused both at its load and by `check`, while model 1 serves on."""
    with pytest.raises(LoadError, match=reason):
        translate(server, APPLES, id=0)
    assert any(
        reason in problem
        for problem in loading.inspect(server.models[0].config, may_download=False).problems
    )
    assert best(translate(server, APPLES, id=1)) == [AEPFEL]


@pytest.mark.parametrize(
    ("model", "key", "value", "reason"),
    [
        ("lstm", "copy_attn", True, "copy attention"),
        ("lstm", "rnn_type", "SRU", "rnn_type: SRU"),
        ("lstm", "encoder_type", "cnn", "encoder_type: cnn"),
        ("lstm", "global_attention_function", "sparsemax", "sparse attention"),
        ("transformer", "decoder_type", "transformer_lm", "transformer_lm"),
        ("transformer", "encoder_type", "brnn", "encoder_type: brnn"),
        ("transformer", "self_attn_type", "average", "average attention"),
        ("transformer", "max_relative_positions", -1, "rotary positions"),
        ("transformer", "max_relative_positions", 4, "position_encoding together with"),
        ("transformer", "lora_layers", ["linear_keys"], "LoRA"),
    ],
)
@pytest.mark.slow
def test_a_feature_we_do_not_run_is_refused_by_name(serve, tmp_path, model, key, value, reason):
    path = altered(f"{model}/model.pt", tmp_path / "m.pt", lambda c: setattr(c["opt"], key, value))
    assert_refused(serve({"model": path}, CT2), reason)


@pytest.mark.slow
def test_source_features_are_refused(serve, tmp_path):
    def add_feature(saved):
        name = "encoder.embeddings.make_embedding.emb_luts.{}.weight".format
        saved["model"][name(1)] = saved["model"][name(0)]

    path = altered("lstm/model.pt", tmp_path / "m.pt", add_feature)
    assert_refused(serve({"model": path}, CT2), "source features")


@pytest.mark.slow
def test_another_kind_of_checkpoint_is_refused(serve, tmp_path):
    path = altered("lstm/model.pt", tmp_path / "m.pt", lambda saved: saved.pop("vocab"))
    assert_refused(serve({"model": path}, CT2), "not an OpenNMT-py checkpoint")


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"models": ["transformer/model.pt"] * 2}, "Ensembles"),
        ({**TRANSFORMER, "features": {"n_src_feats": 1}}, "Source features"),
        ({**TRANSFORMER, "opt": {"coverage_penalty": "wu", "beta": 1}}, "'coverage_penalty'"),
        ({**TRANSFORMER, "engine": "torch"}, "does not run on the torch engine"),
        ({**LSTM, "engine": "ctranslate2"}, "does not run on the ctranslate2 engine"),
        ({**CT2, "ct2_translate_batch_args": {"patients": 2}}, "'patients'"),
        ({**CT2, "tokenizer": {**PIECES, "model": "conf.json"}}, "not a SentencePiece model"),
        ({"model": "transformer_bpe/model.pt", "tokenizer": PIECES}, "is not the tokenizer of"),
    ],
)
def test_a_config_we_cannot_honour_is_refused_by_name(serve, entry, reason):
    assert_refused(serve(entry, CT2), reason)


def test_a_truncated_checkpoint_is_refused(serve, tmp_path):
    path = tmp_path / "cut.pt"
    path.write_bytes((DATA / "transformer/model.pt").read_bytes()[:100_000])
    assert_refused(serve({"model": str(path)}, CT2), "truncated")


def test_an_rnn_without_torch_gives_the_install_command(serve, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != "torch" and find(name))
    assert_refused(serve(LSTM, CT2), "pip install")
