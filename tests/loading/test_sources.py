"""Finding a config's format, its tokenizers, Argos packages, and the example configs."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.tiny_models import OTHER_WORDS, train_pieces, translate
from translator_server import loading
from translator_server.config.load import load_config
from translator_server.config.schema import ModelConfig
from translator_server.engines import cuda
from translator_server.errors import LoadError
from translator_server.loading import tokenizers
from translator_server.loading.sources.argos import MosesBpe

DATA = Path(__file__).parents[1] / "compat" / "opennmt"
EXAMPLES = Path(__file__).parents[2] / "available_models"
PIECES = DATA / "transformer" / "sp.model"


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def config(**keys) -> ModelConfig:
    return ModelConfig(**{"id": 0, "model_root": str(DATA)} | keys)


def package(folder: Path, changes: dict[str, bytes | None] | None = None) -> ModelConfig:
    files = {f"en_de/model/{f.name}": f.read_bytes() for f in (DATA / "transformer_ct2").iterdir()}
    files["en_de/metadata.json"] = json.dumps({"from_code": "en", "to_code": "pb"}).encode()
    files["en_de/sentencepiece.model"] = PIECES.read_bytes()
    files["en_de/stanza/resources.json"] = b"{}"
    with zipfile.ZipFile(folder / "en_de.argosmodel", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (files | (changes or {})).items():
            if content is not None:
                archive.writestr(name, content)
    return config(model=str(folder / "en_de.argosmodel"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"models": ["transformer/model.pt", "lstm/model.pt"]}, "Ensembles"),
        ({"model": "transformer/model.pt", "features": {"n_src_feats": 1}}, "Source features"),
        ({"model": "google-t5/t5-small"}, "hf:owner/name"),
        ({"model": "absent.argosmodel"}, "no model at"),
        ({"ct2_model": "transformer_ct2", "ct2_translate_batch_args": {"beams": 2}}, "'beams'"),
    ],
)
def test_check_and_load_name_the_same_problem(keys, message):
    assert message in " ".join(loading.inspect(config(**keys), may_download=False).problems)
    with pytest.raises(LoadError, match=message):
        loading.prepare(config(**keys))


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        ({"type": "sentencepiece", "model": "absent.model"}, "is missing"),
        ({"type": "sentencepiece", "model": "conf.json"}, "not a SentencePiece model"),
        ({"type": "pyonmttok", "mode": "space", "params": {"bpe_model_path": "no"}}, "is missing"),
        ({"type": "pyonmttok", "mode": "space", "params": {"joiner_anotate": 1}}, "pyonmttok"),
    ],
)
def test_a_wrong_tokenizer_is_named(tokenizer, message):
    with pytest.raises(LoadError, match=message):
        tokenizers.from_config(config(model="unread", tokenizer=tokenizer))


def test_an_argos_package_translates_like_the_model_inside(tmp_path):
    packed = package(tmp_path)
    assert loading.inspect(packed).languages.targets == ("pt-BR",)
    with zipfile.ZipFile(packed.weights) as archive:
        archive.extractall(tmp_path)
    common = {"id": 0, "text": "raw", "compute_type": "float32", "opt": {"beam_size": 1}}
    tokenizer = {"type": "sentencepiece", "model": str(PIECES)}
    entries = (
        {"ct2_model": str(DATA / "transformer_ct2"), "tokenizer": tokenizer},
        {"model": packed.weights},
        {"model": "en_de"},
    )
    bare, *others = (
        translate(tmp_path, common | entry, "I have nine apples.")[0] for entry in entries
    )
    assert bare[0]
    assert others == [bare, bare]


@pytest.mark.parametrize(
    "name", ["../out", "en_de/model/../../../out", "/out", "en_de\\..\\..\\out", "C:/out"]
)
def test_an_archive_with_a_path_outside_its_folder_is_not_unpacked(name, tmp_path):
    packed = package(tmp_path, {name: b"text"})
    assert "outside its folder" in loading.inspect(packed, may_download=False).problems[0]
    with pytest.raises(LoadError, match="outside its folder"):
        loading.prepare(packed)
    assert list(tmp_path.iterdir()) == [Path(packed.weights)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metadata.json", None, r"has no metadata\.json"),
        ("metadata.json", b"[1]", "from_code"),
        ("sentencepiece.model", None, r"has no sentencepiece\.model"),
        ("model/model.bin", None, "holds no weights"),
        ("model/model.bin", b"\6\0\0\0", "cut short"),
    ],
)
def test_an_incomplete_package_is_named(name, content, message, tmp_path):
    with pytest.raises(LoadError, match=message):
        loading.prepare(package(tmp_path, {f"en_de/{name}": content}))


def test_a_package_that_is_cut_short_or_swells_is_refused(tmp_path):
    packed = package(tmp_path, {"en_de/model/model.bin": bytes(2**25)})
    assert "far more than a model" in loading.inspect(packed, may_download=False).problems[0]
    Path(packed.weights).write_bytes(Path(packed.weights).read_bytes()[:5000])
    assert "cut short" in loading.inspect(packed, may_download=False).problems[0]


def test_a_package_with_another_models_tokenizer_is_refused(tmp_path):
    train_pieces(tmp_path / "other.model", OTHER_WORDS)
    other = (tmp_path / "other.model").read_bytes()
    with pytest.raises(LoadError, match="is not the tokenizer of"):
        loading.prepare(package(tmp_path, {"en_de/sentencepiece.model": other}))


@pytest.mark.parametrize(
    "merges", ["#version: 0.2\nl o\nlo w</w>\ne r</w>\n", "l o\nw </w>\nlo w</w>\ne r\ner </w>\n"]
)
def test_bpe_merges_apply_in_order_to_moses_words(merges, tmp_path):
    pytest.importorskip("sacremoses", reason="needs the argos extra")
    (tmp_path / "bpe.model").write_text(merges)
    tokenizer = MosesBpe(tmp_path / "bpe.model", "en", "en")
    tokens = tokenizer.encode("low, lower!")
    assert tokens == ["low", ",", "lo@@", "w@@", "er", "!"]
    assert tokenizer.decode(tokens) == "low, lower!"


@pytest.mark.parametrize("name", ["opus-mt", "nllb", "madlad"])
def test_a_hub_example_passes_the_check(name):
    entries = load_config(EXAMPLES / f"{name}.example.json").models
    assert [loading.inspect(entry, may_download=False).problems for entry in entries] == [()] * len(
        entries
    )


def test_the_opennmt_example_needs_only_its_files():
    (entry,) = load_config(EXAMPLES / "opennmt.example.json").models
    assert (
        loading.inspect(
            entry.model_copy(update={"model_root": str(DATA / "transformer")}), may_download=False
        ).problems
        == ()
    )


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("Library libcublas.so.12 is not found or cannot be loaded", "pip install '.[cuda]'"),
        ("CUDA failed with error CUDA driver version is insufficient", "NVIDIA driver"),
        ("Found no NVIDIA driver on your system.", "NVIDIA driver"),
        ("Torch not compiled with CUDA enabled", "no CUDA support"),
    ],
)
def test_a_missing_gpu_library_is_explained(message, remedy):
    assert remedy in cuda.explain(RuntimeError(message))
    assert cuda.explain(RuntimeError("CUDA failed with error out of memory")) is None


def test_the_cuda_extras_libraries_are_loaded_in_order(monkeypatch, tmp_path):
    folder, loaded = tmp_path / "nvidia" / "cublas" / "lib", []
    folder.mkdir(parents=True)
    for name in cuda.CUBLAS:
        (folder / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cuda.ctypes, "CDLL", lambda path: loaded.append(Path(path)))
    cuda.preload_cublas()
    assert loaded == [folder / "libcublasLt.so.12", folder / "libcublas.so.12"]
