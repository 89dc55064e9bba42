"""The native engine: its kernels on each kind of CPU, its candidates, and what it must refuse."""

import json
import shutil
import struct
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import seeded_firefox
from benchmarks.real_firefox import model_folder
from tests.contracts.test_engines import BEAM, SUMMED, Subject
from tests.support.mirror import TOYS
from tests.support.tiny_models import serving
from translator_server import loading
from translator_server.config.schema import ModelConfig
from translator_server.engines import native, open_engine
from translator_server.engines.base import Placement, Sentence
from translator_server.engines.native.candidates import Candidates
from translator_server.engines.native.layout import WEIGHTS, Layout, Shape
from translator_server.engines.stepwise.vocabulary import Vocabulary
from translator_server.errors import LoadError, UnfitEngineError
from translator_server.loading import conversion
from translator_server.weights.shortlist import checksum, read_shortlist

kernels = pytest.importorskip(
    "translator_server.engines.native._kernels", reason="needs an install with a C compiler"
)

APPLES, AEPFEL = "I have bought nine red apples.", "Ich habe neun rote Äpfel gekauft."
SHORTLIST = "lex.50.50.ende.s2t.bin"


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "native"))
    monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TOYS / "en-de", tmp_path / "own")


def prepared(folder=TOYS / "en-de"):
    return loading.prepare(ModelConfig(id=0, model=str(folder), engine="native"))


def opened(bundle):
    return Subject(bundle, open_engine(bundle, Placement("cpu", "int8", cores=1)))


def served(folder, tmp_path, **keys):
    """Return the engine that serves the folder, and its translation."""
    with serving(tmp_path, {"model": str(folder), **keys}) as server:
        text = server.run([{"src": APPLES}])[0][0]
        return server.list_models()[0]["engine"], text


@pytest.mark.parametrize("pair", ["en-de", "de-en"])
def test_each_kind_of_cpu_gives_the_same_bits_whatever_the_rows_beside(pair, monkeypatch):
    texts = [
        case["src"]
        for case in json.loads((TOYS / pair / "expected.json").read_bytes())["sentences"]
    ]
    # The longest source spans several tiles and groups of lanes.
    texts.append(" ".join(texts[:9]))
    options = replace(SUMMED, attention=True)
    bundle = prepared(TOYS / pair)

    def bits(found):
        return found[0].tokens, found[0].score, found[0].attention.tobytes()

    results = []
    for name in kernels.supported():
        monkeypatch.setenv(native.KERNELS_VARIABLE, name)
        subject = opened(bundle)
        sentences = [subject.sentence(text, options) for text in texts]
        results.append([bits(found) for found in subject.run(*sentences)])
        results.append([bits(subject.run(each)[0]) for each in sentences])
    assert all(each == results[0] for each in results)


def test_greedy_searches_give_the_same_beside_a_beam():
    subject = opened(prepared())
    greedy = subject.sentence(APPLES)
    assert subject.run(greedy, subject.sentence(APPLES, BEAM))[0] == subject.run(greedy)[0]


def test_a_score_is_relative_to_the_candidates():
    bundle = prepared()
    listed, whole = (
        opened(each).best(APPLES) for each in (bundle, replace(bundle, shortlist=None))
    )
    assert listed.tokens == whole.tokens
    assert whole.score < listed.score < 0


@pytest.mark.parametrize("pair", ["en-de", "de-en"])
@pytest.mark.parametrize("copied", ["X1", "__1__", "Zwyxle", "€", "Äpfel"])
def test_what_must_be_copied_or_is_forced_is_a_candidate(pair, copied):
    bundle = prepared(TOYS / pair)
    layout = Layout.load(bundle.path)
    source, target = (
        Vocabulary(tokens, "<start>", "</s>", "<unk>")
        for tokens in (layout.source_vocabulary, layout.target_vocabulary)
    )
    shortlist = read_shortlist(bundle.shortlist, len(source.tokens), len(target.tokens))
    # With no frequent tokens and no lists, only the copying rule is left.
    empty = replace(shortlist, frequent=0, offsets=shortlist.offsets * 0)
    text = f"({copied}) {copied}"
    tokens = bundle.source_tokenizer.encode(text)
    sentence = Sentence(tuple(tokens), (target.tokens[-2],), 9, SUMMED)
    source = target if pair == "en-de" else source
    ids = Candidates(empty, bundle, source, target).of(sentence, source.ids_of(tokens))
    candidates = {target.tokens[each] for each in np.frombuffer(ids, np.int32)}
    needed = {*bundle.target_tokenizer.encode(text), target.tokens[-2], "▁", "</s>"}
    # The target may need a letter that the source lacks.
    needed.update(bundle.target_tokenizer.encode("Ł語"))
    assert needed <= candidates
    assert len([token for token in candidates if not token.startswith("<0x")]) < 40


def test_closing_frees_the_candidates_with_no_collection():
    subject = opened(prepared())
    subject.best(APPLES)
    candidates = weakref.ref(subject.engine._network._candidates)
    subject.engine.close()
    assert candidates() is None


def test_the_longest_source_and_output_fit():
    subject = opened(prepared())
    options = replace(SUMMED, min_length=512, attention=True)
    ((found,),) = subject.run(Sentence(("▁I",) * 512, (), 512, options))
    assert (found.attention.shape, found.complete) == ((512, 512), False)


def with_field(data, offset, layout, value):
    """Change a shortlist, and keep its checksum right."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, offset, value)
    struct.pack_into("<Q", changed, 8, checksum(changed[16:]))
    return changed


BAD_SHORTLISTS = {
    "empty": lambda data: b"",
    "text": lambda data: b"Haus house 0.9\n" * 99,
    "cut": lambda data: data[:-4],
    "flipped": lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    "too many frequent": lambda data: with_field(data, 16, "<Q", 2**63),
    "too many offsets": lambda data: with_field(data, 32, "<Q", 2**61),
    "an id too high": lambda data: with_field(data, len(data) - 8, "<I", 2**31),
}


@pytest.mark.parametrize("damage", BAD_SHORTLISTS.values(), ids=BAD_SHORTLISTS)
def test_a_bad_shortlist_is_named_and_left_out(damage, folder, caplog):
    (folder / SHORTLIST).write_bytes(damage((folder / SHORTLIST).read_bytes()))
    bundle = replace(prepared(), shortlist=folder / SHORTLIST)
    assert opened(bundle).best(APPLES) == opened(replace(bundle, shortlist=None)).best(APPLES)
    assert f"without its shortlist: {folder / SHORTLIST}" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pair", "other", "text"),
    [("en-pt", "pt-en", "The weather is cold today."), ("pt-en", "en-pt", "O tempo está frio.")],
)
def test_a_real_model_tells_its_own_shortlist_from_anothers(pair, other, text, caplog):
    own = prepared(model_folder(pair))
    right = opened(own).best(text)
    assert "shortlist" not in caplog.text
    (foreign,) = model_folder(other).glob("lex.*")
    assert opened(replace(own, shortlist=foreign)).best(text).tokens == right.tokens
    assert f"{foreign} is another model's" in caplog.text


def test_another_pairs_shortlist_is_not_taken(folder):
    (folder / SHORTLIST).rename(folder / "lex.50.50.deen.s2t.bin")
    assert prepared(folder).shortlist is None


@pytest.fixture
def raw():
    bundle = prepared()
    return np.fromfile(bundle.path / WEIGHTS, np.uint8), Shape(*Layout.load(bundle.path).shape)


def test_a_shape_that_is_not_the_files_is_refused(raw):
    weights, shape = raw
    wrong = [(weights[:-64], shape), (weights[:0], shape), (np.append(weights, weights), shape)]
    for size in (-1, 0, 3, 2**40):
        wrong += ((weights, shape._replace(**{name: size})) for name in shape._fields[:4])
        wrong += (
            (weights, shape._replace(decoder=[*shape.decoder[:at], size, *shape.decoder[at + 1 :]]))
            for at in range(3)
        )
    wrong = [each for each in wrong if each[1].alignment_layer != 0]
    for arguments in wrong:
        with pytest.raises(ValueError, match="shape"):
            kernels.open_model("plain", *arguments, True)


def test_tokens_positions_and_arrays_that_do_not_fit_are_refused(raw):
    model, other = (kernels.open_model("plain", *raw, True) for _ in range(2))
    one, too_high = np.int32(1).tobytes(), np.int32(10**6).tobytes()
    sources = [], [-1], [10**6], [2**70], [1] * 513
    for arguments in [
        *((each, one) for each in sources),
        *(([1], c) for c in (b"", too_high, None)),
    ]:
        with pytest.raises(ValueError):
            kernels.new_sentence(model, *arguments)
    good = kernels.new_sentence(model, [1], one), np.zeros(128, np.float32), 0, 0, 1, None, None
    assert kernels.decode(model, (good,))[0][0] == one
    small = np.zeros(2, np.float32)
    changes = [(0, kernels.new_sentence(other, [1], one)), (0, model), (1, small), (1, None)]
    changes += [(2, -1), (2, 10**6), (3, -1), (3, 512), (4, 0), (4, 513), (5, small), (6, small)]
    for field, value in changes:
        with pytest.raises(ValueError):
            kernels.decode(model, (good, (*good[:field], value, *good[field + 1 :])))


@pytest.mark.parametrize("name", kernels.supported())
def test_any_bytes_as_weights_give_only_candidates(raw, name):
    weights, shape = raw
    noise = np.random.default_rng(0).integers(256, size=len(weights), dtype=np.uint8)
    model = kernels.open_model(name, noise, shape, True)
    sentence = kernels.new_sentence(model, [5] * 512, np.int32([7, 9, 11]).tobytes())
    row = sentence, np.zeros(128, np.float32), 0, 500, 12, None, None
    ((tokens, _),) = kernels.decode(model, (row,))
    assert set(np.frombuffer(tokens, np.int32)) <= {7, 9, 11}


def test_the_self_check_finds_wrong_weights(tmp_path):
    bundle = prepared()
    copy = shutil.copytree(bundle.path, tmp_path / "copy")
    weights = np.memmap(copy / WEIGHTS, np.float32)
    # These are the last norm's scales.
    weights[-128:-64] *= -1
    with pytest.raises(UnfitEngineError, match="self-check"):
        opened(replace(bundle, path=copy))


def test_a_shape_that_the_kernels_lack_runs_on_onnx(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(native, "is_fastest", lambda: True)
    odd = seeded_firefox.Shape(40, 72, 1, 1, pieces=400, heads=2)
    seeded_firefox.write_seeded_firefox(tmp_path / "odd", odd)
    assert served(tmp_path / "odd", tmp_path, text="raw")[0] == "onnx"
    assert "do not run a model of this shape" in caplog.text


def test_the_default_is_onnx_with_only_the_plain_kernels_or_none(tmp_path, monkeypatch):
    toy = TOYS / "en-de"
    best = "onnx" if kernels.supported() == ["plain"] else "native"
    assert served(toy, tmp_path) == (best, AEPFEL)
    assert served(toy, tmp_path, ct2_translator_args={"intra_threads": 1}) == ("onnx", AEPFEL)
    monkeypatch.setenv(native.KERNELS_VARIABLE, "plain")
    assert served(toy, tmp_path) == ("onnx", AEPFEL)
    monkeypatch.undo()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delattr(native, "_kernels")
    monkeypatch.setitem(sys.modules, kernels.__name__, None)
    assert served(toy, tmp_path) == ("onnx", AEPFEL)
    with pytest.raises(LoadError, match="was not built"):
        served(toy, tmp_path, engine="native")
