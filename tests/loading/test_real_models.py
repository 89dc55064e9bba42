"""What real repositories hold: their tokenizers and configs, with seeded weights where needed."""

import json
import shutil

import numpy as np
import pytest

from tests.support.stand_in import OPENNMT, ROOT
from tests.support.tiny_models import SENTENCES, copy_of, serving, tiny, translate
from translator_server import loading
from translator_server.bundle import Frame
from translator_server.config.schema import ModelConfig
from translator_server.engines.base import Hypothesis
from translator_server.engines.reference import probe_error
from translator_server.errors import LoadError
from translator_server.loading import conversion
from translator_server.loading.families.member import identify
from translator_server.messages import Call, Item
from translator_server.pipeline.nmt import NmtPipeline
from translator_server.telemetry.meter import Meter
from translator_server.weights.folder import Folder

REAL = ROOT.parent / "shared/data/models"
MARIAN = ROOT / "tests/compat/5be8a54/models/marian"

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "real"))
    monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def real(name):
    if not REAL.is_dir():
        pytest.skip("needs the real tokenizers of ../shared/data")
    return REAL / name


def seeded(name, tmp_path_factory):
    """A real tokenizer and config, around a small model with seeded weights."""
    folder = tmp_path_factory.getbasetemp() / name
    if not folder.exists():
        transformers = pytest.importorskip("transformers", reason="needs the torch extra")
        shutil.copytree(real(name), folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        small = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
        edit(folder / "config.json", **small, encoder_layers=1, decoder_layers=1)
        transformers.set_seed(0)
        config = transformers.AutoConfig.from_pretrained(folder)
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    return folder


def model_input(folder, text, **fields):
    """Return the tokens of each sentence as the engine gets them, and the result of an echo."""
    config = ModelConfig(id=0, model=str(folder))
    bundle, seen = loading.prepare(config), []

    def echo(sentences):
        seen.extend(sentence.tokens for sentence in sentences)
        for sentence in sentences:
            kept = [n for n, token in enumerate(sentence.tokens[:-1]) if token[:2] != ">>"]
            tokens = ("▁So", *(sentence.tokens[n] for n in kept))
            attention = np.eye(len(sentence.tokens))[[kept[0], *kept]]
            yield [Hypothesis(tokens, -1.0, True, attention)]

    pipeline = NmtPipeline(config, bundle, lambda options: None)
    *_, last = pipeline.translate([Item(text, **fields)], echo, Meter("test"), Call())
    vocabulary = json.loads((folder / "vocab.json").read_bytes())
    assert [token for tokens in seen for token in tokens if token not in vocabulary] == []
    return seen, last.result.translations[0].text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "typographic", "plain"),
    [
        ("opus-mt-en-mg", "I don’t know what’s wrong.", "I don't know what's wrong."),
        ("opus-mt-en-mg", "He said “no”, «never», ‘not’.", 'He said "no", "never", \'not\'.'),
        ("opus-mt-en-mg", "Late—too late – in 1914–18.", "Late - too late - in 1914-18."),
        ("opus-mt-tc-big-en-pt", "Late—too late in 1914–18.", "Late - too late in 1914-18."),
    ],
)
def test_punctuation_that_a_model_lacks_is_read_plainly(name, typographic, plain, tmp_path_factory):
    folder = seeded(name, tmp_path_factory)
    assert model_input(folder, typographic)[0] == model_input(folder, plain)[0]


@pytest.mark.slow
def test_punctuation_that_a_model_has_stays(tmp_path_factory):
    (tokens,), _ = model_input(seeded("opus-mt-tc-big-en-pt", tmp_path_factory), "I don’t know.")
    assert "’" in "".join(tokens)


@pytest.mark.slow
def test_tags_find_their_words_past_folded_punctuation(tmp_path_factory):
    text = "“Don’t,” “won’t,” “can’t”—we <b>know</b> them all."
    _, echoed = model_input(seeded("opus-mt-en-mg", tmp_path_factory), text, format="html")
    assert echoed.endswith("we <b>know</b> them all.")


@pytest.mark.slow
def test_a_model_of_chinese_reads_the_traditional_script(tmp_path, tmp_path_factory):
    entry = {"model": str(seeded("opus-mt-zh-en", tmp_path_factory)), "opt": {"max_length": 2}}
    items = [
        Item("這是一個很好的問題。", source=source, target="en") for source in ("zh-TW", "auto")
    ]
    with serving(tmp_path, entry) as server:
        assert [result.model_id for result in server.translate(items)] == [0, 0]


def test_a_character_is_known_only_if_both_files_have_it():
    member = identify(Folder(real("opus-mt-zh-en"), "opus-mt-zh-en"))
    source, _ = member.tokenizers(ModelConfig(id=0, model="unread"))
    assert (source.knows("报"), source.knows("隧")) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["ctranslate2", "onnx", "torch"])
def test_an_output_layer_that_was_saved_unfilled_is_not_used(engine, tmp_path, tmp_path_factory):
    model, path = tiny("marian", tmp_path_factory), copy_of("marian", tmp_path_factory)
    import torch

    weights = torch.load(path / "pytorch_model.bin")
    weights["lm_head.weight"] = torch.ones_like(weights["lm_head.weight"]).cumsum(0).sin()
    torch.save(weights, path / "pytorch_model.bin")
    entry = model.entry(model=str(path), engine=engine)
    assert translate(tmp_path, entry, *SENTENCES)[0] == model.reference()[0]
    edit(path / "config.json", tie_word_embeddings=False)
    assert translate(tmp_path, entry, *SENTENCES)[0] != model.reference()[0]


def test_an_argos_package_keeps_its_own_precision(tmp_path):
    package = shutil.copytree(OPENNMT / "transformer_ct2", tmp_path / "es_en" / "model").parent
    shutil.copy(OPENNMT / "transformer" / "sp.model", package / "sentencepiece.model")
    (package / "metadata.json").write_text('{"from_code": "es", "to_code": "en"}')
    entry = {"model": str(package), "text": "raw"}
    own, exact, rounded = (
        translate(tmp_path, entry | {"compute_type": precision}, "I have nine apples.")
        for precision in (None, "float32", "int8")
    )
    assert own == exact != rounded


@pytest.mark.parametrize(
    ("declared", "configured", "sources", "targets"),
    [
        ("en tl", {}, "en", "fil"),
        ("tl en", {}, "fil", "en"),
        ("sh en", {}, "bs hr sr sr-Latn", "en"),
        ("sh en", {"source": "hr"}, "hr", "en"),
        ("en jap", {}, "en", "ja"),
        ("ceb ilo", {}, "ceb", "ilo"),
        ("mul en", {}, "", "en"),
        ("zho eng", {"source": "zh-TW"}, "zh", "en"),
    ],
)
def test_a_marian_model_keeps_its_languages(declared, configured, sources, targets, tmp_path):
    folder = shutil.copytree(MARIAN, tmp_path / "model")
    source, target = declared.split()
    edit(folder / "tokenizer_config.json", source_lang=source, target_lang=target)
    found = loading.inspect(ModelConfig(id=0, model=str(folder), **configured)).languages
    assert (" ".join(found.sources), " ".join(found.targets)) == (sources, targets)
    assert bool(found.default_source) == bool(sources)


@pytest.mark.parametrize("names", [["joint"], ["src", "tgt"]])
def test_a_quickmt_folder_is_served_with_its_end_token(names, tmp_path):
    folder = shutil.copytree(OPENNMT / "transformer_ct2", tmp_path / "quickmt-en-de")
    for name in names:
        shutil.copy(OPENNMT / "transformer" / "sp.model", folder / f"{name}.spm.model")
    tokenizer = {"type": "sentencepiece", "model": str(folder / f"{names[0]}.spm.model")}
    for keys in ({"model": str(folder)}, {"ct2_model": str(folder), "tokenizer": tokenizer}):
        assert loading.prepare(ModelConfig(id=0, **keys)).frame(None, None) == Frame((), ("</s>",))
    bare = {"ct2_model": str(OPENNMT / "transformer_ct2"), "tokenizer": tokenizer}
    item = {"src": "we have nine apples", "source": "en", "target": "de"}
    common = {"text": "raw", "compute_type": "float32", "opt": {"beam_size": 1}}
    texts, scores = translate(tmp_path, {"model": str(folder)} | common, item)
    assert texts[0]
    assert scores != translate(tmp_path, bare | common, item)[1]


@pytest.mark.slow
def test_small100_is_asked_for_its_target_in_its_input(tmp_path_factory):
    path = copy_of("m2m100", tmp_path_factory)
    (path / "tokenization_small100.py").write_text("raise SystemExit")
    frame = loading.prepare(ModelConfig(id=0, model=str(path))).frame
    assert frame("en", "fr") == Frame(("__fr__",), ("</s>",))


def test_the_self_check_holds_for_a_vocabulary_of_256000():
    logits = np.random.default_rng(0).normal(0, 0.5, 256_000).astype(np.float32)
    log_probabilities = np.tile(logits - np.float32(12.9531), (5, 1))
    assert probe_error(log_probabilities, logits) < 1e-4


@pytest.mark.parametrize("key", ["model", "ct2_model"])
def test_a_decoder_only_folder_is_no_translation_model(key, tmp_path):
    shutil.copy(OPENNMT / "transformer_ct2" / "model.bin", tmp_path)
    shutil.copy(OPENNMT / "transformer_ct2/source_vocabulary.json", tmp_path / "vocabulary.json")
    with pytest.raises(LoadError, match="is no translation model"):
        loading.prepare(ModelConfig(id=0, **{key: str(tmp_path)}))
