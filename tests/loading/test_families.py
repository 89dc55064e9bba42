"""Each Hugging Face family, through the whole server, against transformers."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.tiny_models import (
    BUILDERS,
    SENTENCES,
    copy_of,
    serving,
    tiny,
    train_pieces,
    translate,
)
from tests.support.tiny_models import OTHER_WORDS as OTHERS
from translator_server import loading
from translator_server.bundle import Frame
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.loading import conversion

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses"),
]


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory, request):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "families"))
    # A child process for each conversion is slow to start, and adds only its handling of errors.
    if "damage" not in request.fixturenames:
        monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))


@pytest.fixture
def config(tmp_path_factory):
    return lambda name, **keys: ModelConfig(**tiny(name, tmp_path_factory).entry(**keys))


def edit(path: Path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def needs_a_true_reference(name):
    if name == "madlad":
        # Python 3.10 has only older versions, which misread this family.
        pytest.importorskip("transformers", minversion="5.27")


@pytest.mark.parametrize("name", BUILDERS)
def test_greedy_output_equals_that_of_transformers(name, tmp_path, tmp_path_factory):
    needs_a_true_reference(name)
    model = tiny(name, tmp_path_factory)
    texts, scores = model.reference()
    assert any(texts)
    assert len({round(score, 3) for score in scores}) > 1, "the model ignores its input"
    engines = [None] if name == "pegasus" else [None, "ctranslate2", "torch"]
    for engine in engines:
        ours = translate(tmp_path, model.entry(engine=engine), *SENTENCES)
        assert ours == (texts, pytest.approx(scores, abs=2e-4)), engine


@pytest.mark.parametrize("name", ["t5", "madlad", "marian", "m2m100", "nllb", "mbart50"])
@pytest.mark.parametrize(
    ("engine", "device"),
    [
        ("onnx", "cpu"),
        ("cuda-graphs", "cpu"),
        pytest.param("cuda-graphs", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_stepwise_search_equals_that_of_transformers(
    name, engine, device, tmp_path, tmp_path_factory
):
    needs_a_true_reference(name)
    model = tiny(name, tmp_path_factory)
    with serving(tmp_path, model.entry(engine=engine, device=device)) as server:
        for beam in (1, 4):
            texts, scores = model.reference(beam)
            ours = server.run([{"src": text, "opt": {"beam_size": beam}} for text in SENTENCES])
            assert ours[:2] == (texts, pytest.approx(scores, abs=2e-4)), beam


@pytest.mark.parametrize("name", ["marian-multi", "nllb", "t5"])
def test_a_folder_from_the_official_converter_gives_the_same(name, tmp_path, tmp_path_factory):
    model = tiny(name, tmp_path_factory)
    from ctranslate2.converters import TransformersConverter

    kept = [file.name for file in model.path.iterdir() if file.suffix in (".spm", ".model")]
    TransformersConverter(str(model.path), copy_files=kept).convert(str(tmp_path / "ready"))
    entry = model.entry(model=None, ct2_model="ready")
    bundle = loading.prepare(ModelConfig(**entry, model_root=str(tmp_path)))
    ours = loading.prepare(ModelConfig(**model.entry()))
    assert (bundle.path, bundle.max_tokens) == (tmp_path / "ready", ours.max_tokens)
    assert bundle.frame("en", "fr") == ours.frame("en", "fr")
    texts = translate(tmp_path, entry, *SENTENCES)[0]
    # That converter assumes that Marian's start embedding is zero, as it is in trained models.
    assert all(texts) if name.startswith("marian") else texts == model.reference()[0]

    for file in kept:
        (tmp_path / "ready" / file).unlink()
    with pytest.raises(LoadError, match="has no tokenizer"):
        loading.prepare(ModelConfig(**entry, model_root=str(tmp_path)))


@pytest.mark.parametrize(
    ("name", "sources", "targets"),
    [
        ("marian", ("en",), ("fr",)),
        ("marian-multi", ("en",), ("es", "fr")),
        ("t5", ("en",), ("de", "fr", "ro")),
        ("madlad", *[("de", "en", "fr", "nan-Latn-TW", "zh-Hant")] * 2),
        ("nllb", ("de", "en", "fr", "zh", "zh-Hant"), ("de", "en", "fr", "zh", "zh-Hant")),
        ("pegasus", (), ()),
    ],
)
def test_languages_come_from_the_model(name, sources, targets, config):
    found = loading.inspect(config(name, source=None, target=None, text=None)).languages
    assert (found.sources, found.targets) == (sources, targets)


@pytest.mark.parametrize(("name", "count"), [("m2m100", 100), ("mbart50", 52)])
def test_no_two_languages_share_a_tag(name, count, config):
    assert len(loading.inspect(config(name)).languages.targets) == count


def test_frames_follow_the_pair(config):
    frame = loading.prepare(config("nllb", target="fra_Latn")).frame
    assert frame("zh-Hant", "de") == Frame(("zho_Hant",), ("</s>",), ("deu_Latn",))
    assert frame(None, None) == Frame(("eng_Latn",), ("</s>",), ("fra_Latn",))


@pytest.mark.parametrize(
    ("name", "keys"), [("marian", {"source": "de"}), ("nllb", {"target": "sv"})]
)
def test_a_default_language_that_the_model_lacks_is_refused(name, keys, config):
    (problem,) = loading.inspect(config(name, **keys), may_download=False).problems
    assert "does not have the" in problem
    with pytest.raises(LoadError, match="does not have the"):
        loading.prepare(config(name, **keys))


@pytest.mark.parametrize("name", ["madlad", "nllb", "nllb-legacy-json", "marian-multi", "pegasus"])
def test_text_never_becomes_a_control_token(name, config):
    tokens = loading.prepare(config(name)).source_tokenizer.encode("a </s> <2de> deu_Latn >>spa<<")
    assert {"</s>", "<2de>", "deu_Latn", ">>spa<<"}.isdisjoint(tokens)


def test_float32_is_not_made_from_int8(config):
    small, exact = (
        loading.prepare(config("t5", compute_type=kind, engine="ctranslate2"))
        for kind in (None, "float32")
    )
    assert small.weight_bytes < exact.weight_bytes / 2


def test_int8_weights_are_those_of_the_official_converter(tmp_path, tmp_path_factory):
    model = tiny("t5", tmp_path_factory)
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(str(model.path), copy_files=["spiece.model"])
    converter.convert(str(tmp_path / "ready"), quantization="int8")
    ours, theirs = (
        translate(
            tmp_path,
            model.entry(model=path, compute_type="int8", engine="ctranslate2"),
            SENTENCES[0],
        )
        for path in (str(model.path), "ready")
    )
    assert ours == (theirs[0], pytest.approx(theirs[1], abs=1e-5))


def cut_short(path: Path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "cut safetensors": ("t5", lambda at: cut_short(at / "model.safetensors"), "cut short"),
    "cut pickle": ("marian", lambda at: cut_short(at / "pytorch_model.bin"), "pytorch_model.bin"),
    "cut tokenizer": ("marian", lambda at: cut_short(at / "source.spm"), "not a SentencePiece"),
    "cut config": ("t5", lambda at: cut_short(at / "config.json"), "Cannot read"),
    "lost shard": ("mbart50", lambda at: next(at.glob("model-00002*")).unlink(), "lacks model-0"),
    "no ids": ("marian", lambda at: (at / "vocab.json").unlink(), "model's vocab.json"),
    "no ids, with tags": ("m2m100", lambda at: (at / "vocab.json").unlink(), "model's vocab.json"),
    "no target ids": (
        "marian-separate",
        lambda at: (at / "target_vocab.json").unlink(),
        "model's target_vocab.json",
    ),
    "no weights": ("t5", lambda at: (at / "model.safetensors").unlink(), "holds no weights"),
    "another's tokenizer": (
        "t5",
        lambda at: train_pieces(at / "spiece.model", OTHERS),
        "is not the tokenizer of",
    ),
    "another's config": (
        "t5",
        lambda at: edit(at / "config.json", num_layers=4),
        "lacks the weight",
    ),
    "tokenizer's size": ("t5", lambda at: edit(at / "config.json", vocab_size=900), "has 900"),
    "shard elsewhere": (
        "mbart50",
        lambda at: edit(at / "model.safetensors.index.json", weight_map={"a": "../b.safetensors"}),
        "its own folder",
    ),
    "no model": ("t5", lambda at: shutil.rmtree(at) or at.mkdir(), "is no model.*own file"),
}


@pytest.mark.parametrize(("name", "damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_model_gives_one_clear_error(name, damage, message, tmp_path, tmp_path_factory):
    sound, path = tiny("t5", tmp_path_factory), copy_of(name, tmp_path_factory)
    damage(path)
    with serving(tmp_path, sound.entry(), sound.entry(id=1, model=str(path))) as server:
        with pytest.raises(LoadError, match=message):
            server.run([{"id": 1, "src": SENTENCES[0]}])
        assert server.run([{"id": 0, "src": SENTENCES[0]}])[0][0]


def test_the_torch_engine_refuses_to_invent_missing_weights(tmp_path, tmp_path_factory):
    path = copy_of("t5", tmp_path_factory)
    edit(path / "config.json", num_layers=4)
    entry = tiny("t5", tmp_path_factory).entry(model=str(path), engine="torch")
    with pytest.raises(LoadError, match="lacks the weight"):
        translate(tmp_path, entry, SENTENCES[0])


def test_a_model_of_no_family_takes_the_torch_engine(config):
    assert loading.inspect(config("pegasus"), may_download=False).engine == "torch"
    assert loading.inspect(config("t5"), may_download=False).engine == "onnx"
    with pytest.raises(LoadError, match='Set "engine": "torch"'):
        loading.prepare(config("pegasus", engine="ctranslate2"))


def test_changed_weights_are_converted_again(tmp_path_factory, config):
    path = copy_of("t5", tmp_path_factory)
    before = loading.prepare(config("t5", model=str(path)))
    assert loading.prepare(config("t5", model=str(path))).path == before.path
    (path / "model.safetensors").touch()
    after = loading.prepare(config("t5", model=str(path)))
    assert (after.path, after.stamp) != (before.path, before.stamp)


def test_a_gpu_gets_its_own_precision_or_else_what_is_cached(config, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("ctranslate2.get_supported_compute_types", lambda *_: {"int8", "float16"})
    entry = config("nllb", model=str(copy_of("nllb", tmp_path_factory)), compute_type=None)
    small = loading.prepare(entry.on_engine("ctranslate2"), "cpu")
    large = loading.prepare(entry, "cuda:0")
    assert small.weight_bytes < large.weight_bytes
    shutil.rmtree(large.path)
    large.path.touch()
    assert loading.prepare(entry, "cuda:0").path == small.path


@pytest.mark.parametrize(
    ("declared", "sources", "targets"),
    [
        ({"source_lang": "eng", "target_lang": "fr+fr_BE+es"}, ("en",), ("es", "fr")),
        ({"source_lang": "fr+es", "target_lang": "en"}, ("es", "fr"), ("en",)),
        ({"source_lang": "roa", "target_lang": "eng"}, (), ("en",)),
    ],
)
def test_marian_reads_groups_of_languages(declared, sources, targets, tmp_path_factory):
    path = copy_of("marian-multi", tmp_path_factory)
    edit(path / "tokenizer_config.json", **declared)
    found = loading.inspect(ModelConfig(id=0, model=str(path))).languages
    assert (found.sources, found.targets) == (sources, targets)


def test_marian_for_one_language_defaults_to_its_main_variety(tmp_path_factory):
    path = copy_of("marian-multi", tmp_path_factory)
    vocabulary = (path / "vocab.json").read_text().replace(">>spa<<", ">>cmn<<")
    vocabulary = vocabulary.replace(">>fra<<", ">>cmn_Hans<<")
    (path / "vocab.json").write_text(vocabulary.replace('"."', '">>yue<<"'))
    edit(path / "tokenizer_config.json", target_lang="zho")
    bundle = loading.prepare(ModelConfig(id=0, model=str(path)))
    assert len(bundle.languages.targets) > 1
    assert bundle.frame(None, None).before == (">>cmn_Hans<<",)


def test_an_end_token_that_ctranslate2_adds_has_room(config, tmp_path):
    """Marian's and fairseq's converters, and so Argos packages, leave that token to it."""
    converted = loading.prepare(config("marian", engine="ctranslate2"))
    ready = Path(shutil.copytree(converted.path, tmp_path / "a" / "model"))
    edit(ready / "config.json", add_source_eos=True)
    for name in ("source.spm", "target.spm"):
        shutil.copy(Path(config("marian").model, name), ready)
    shutil.copy(ready / "source.spm", ready.parent / "sentencepiece.model")
    (ready.parent / "metadata.json").write_text('{"from_code": "en", "to_code": "fr"}')
    for path in (ready, ready.parent):
        entry = {"model": str(path), "text": "raw", "opt": {"max_length": 2}}
        assert len(translate(tmp_path, entry, "house " * 200)[0]) == 1


def test_raw_t5_without_a_pair_takes_the_clients_own_prompt(tmp_path, tmp_path_factory):
    model = tiny("t5", tmp_path_factory)
    bare = translate(tmp_path, model.entry(source=None, target=None), model.prompt + SENTENCES[0])
    assert bare == translate(tmp_path, model.entry(), SENTENCES[0])
