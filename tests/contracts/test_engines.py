"""What every engine promises, checked on trained weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

from translator_server import loading
from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.engines import ENGINES, open_engine
from translator_server.engines.base import Engine, Hypothesis, Placement, Sentence
from translator_server.engines.rules import is_out_of_memory
from translator_server.messages import Decoding

DATA = Path(__file__).parents[1] / "compat" / "opennmt"
TOY = Path(__file__).parents[1] / "support" / "firefox" / "en-de"
PIECES = {"type": "sentencepiece", "model": "sp.model"}
CHECKPOINT = {"model": "model.pt", "model_root": str(DATA / "transformer"), "tokenizer": PIECES}
# Each engine's library, and a model for it.
MODELS = {
    "ctranslate2": ("ctranslate2", CHECKPOINT),
    "onnx": ("onnxruntime", CHECKPOINT | {"engine": "onnx"}),
    "native": (
        "translator_server.engines.native._kernels",
        {"model": str(TOY), "engine": "native", "compute_type": "int8"},
    ),
    "cuda-graphs": ("torch", CHECKPOINT | {"engine": "cuda-graphs"}),
    "rnn": ("torch", CHECKPOINT | {"model_root": str(DATA / "lstm")}),
    "transformers": (
        "transformers",
        {"model": "hf:google-t5/t5-small", "engine": "torch", "target": "de"},
    ),
}
ON_CPU = [
    pytest.param((name, "cpu"), id=name, marks=[pytest.mark.slow] if kind.extra == "torch" else [])
    for name, kind in ENGINES.items()
]
GPU_ENGINES = [name for name in ENGINES if name not in ("onnx", "native")]
ON_GPU = [
    pytest.param((name, "cuda:0"), id=f"{name}-gpu", marks=pytest.mark.gpu) for name in GPU_ENGINES
]
TEXTS = (
    "I have bought nine apples.",
    "She has sold two hundred houses.",
    "He has seen six houses.",
)
SUMMED = Decoding(length_penalty="none")
BEAM = replace(SUMMED, beam_size=3, n_best=2)


@dataclass
class Rows:
    """A `Batch` that records what it is given."""

    sentences: list[Sentence]
    unwanted: tuple[int, ...] = ()
    results: dict[int, list[Hypothesis]] = field(default_factory=dict)

    def finish(self, row, hypotheses):
        assert row not in self.results
        self.results[row] = list(hypotheses)

    def wanted(self, row):
        return row not in self.unwanted and row not in self.results

    def refill(self, lanes):
        return {}


@dataclass
class Subject:
    bundle: Bundle
    engine: Engine

    def sentence(self, text, options=SUMMED, prefix=(), max_length=30):
        frame, tokens = self.bundle.frame(None, None), self.bundle.source_tokenizer.encode(text)
        return Sentence((*frame.before, *tokens, *frame.after), prefix, max_length, options)

    def run(self, *sentences):
        self.engine.check(sentences[0].options)
        batch = Rows(list(sentences))
        self.engine.translate(batch)
        return [batch.results[row] for row in range(len(sentences))]

    def best(self, text, *arguments, **keywords):
        return self.run(self.sentence(text, *arguments, **keywords))[0][0]


def opened(name, device, keys=None):
    library, usual_keys = MODELS[name]
    keys = keys or usual_keys
    pytest.importorskip(library, reason=f"needs {library}")
    bundle = loading.prepare(ModelConfig(id=0, **{"compute_type": "float32"} | keys), device)
    assert bundle.engine == name
    return Subject(bundle, open_engine(bundle, Placement(device, bundle.compute_type, cores=1)))


@pytest.fixture(scope="module", params=ON_CPU + ON_GPU)
def subject(request):
    subject = opened(*request.param)
    yield subject
    subject.engine.close()


@pytest.fixture(params=[SUMMED, BEAM], ids=["greedy", "beam"])
def options(request):
    return request.param


def same(found: Hypothesis, expected: Hypothesis):
    assert (found.tokens, found.complete) == (expected.tokens, expected.complete)
    assert found.score == pytest.approx(expected.score, abs=1e-3)


def test_a_hypothesis_is_whole_and_has_no_end_token(subject, options):
    best = subject.best(TEXTS[0], options)
    assert best.complete
    assert best.tokens
    assert "</s>" not in best.tokens
    assert best.score < 0


def test_a_result_does_not_depend_on_its_neighbours(subject, options):
    caps = (30, 3, 30)
    sentences = [
        subject.sentence(t, options, max_length=n) for t, n in zip(TEXTS, caps, strict=True)
    ]
    together = subject.run(*sentences)
    assert len({found[0].tokens for found in together}) == len(TEXTS)
    for sentence, found in zip(sentences, together, strict=True):
        same(found[0], subject.run(sentence)[0][0])


def test_the_cap_counts_the_end_token_and_a_cut_is_marked(subject):
    whole = subject.best(TEXTS[1])
    same(subject.best(TEXTS[1], max_length=len(whole.tokens) + 1), whole)
    for cap in (2, len(whole.tokens)):
        cut = subject.best(TEXTS[1], max_length=cap)
        assert (cut.tokens, cut.complete) == (whole.tokens[:cap], False)


def test_a_beam_gives_distinct_hypotheses_best_first(subject):
    ((first, second),) = subject.run(subject.sentence(TEXTS[0], BEAM))
    assert first.tokens != second.tokens
    assert first.score >= second.score
    assert first.score >= subject.best(TEXTS[0]).score - 1e-3


@pytest.mark.parametrize(
    ("penalty", "divisor"),
    [("avg", lambda length: length**0.5), ("wu", lambda length: ((5 + length) / 6) ** 0.5)],
)
def test_a_score_is_the_log_probability_under_the_penalty(subject, penalty, divisor):
    summed = subject.best(TEXTS[1])
    found = subject.best(TEXTS[1], Decoding(length_penalty=penalty, alpha=0.5))
    assert found.score == pytest.approx(summed.score / divisor(len(summed.tokens) + 1), rel=1e-3)


def test_each_row_starts_with_its_own_prefix(subject, options):
    prefix = subject.best(TEXTS[1]).tokens[1:3]
    free = subject.best(TEXTS[0], options)
    assert free.tokens[:2] != prefix
    forced, unforced = subject.run(
        subject.sentence(TEXTS[0], options, prefix), subject.sentence(TEXTS[0], options)
    )
    assert all(found.tokens[:2] == prefix for found in forced)
    same(unforced[0], free)


def test_min_length_holds_the_end_back(subject):
    least = len(subject.best(TEXTS[0]).tokens) + 3
    assert len(subject.best(TEXTS[0], replace(SUMMED, min_length=least)).tokens) >= least


def test_attention_has_a_row_for_each_token_and_a_column_for_each_of_the_source(subject, options):
    sentences = [subject.sentence(text, replace(options, attention=True)) for text in TEXTS[:2]]
    for sentence, (best, *_) in zip(sentences, subject.run(*sentences), strict=True):
        assert best.attention.shape == (len(best.tokens), len(sentence.tokens))
        assert np.all(best.attention.sum(axis=1) < 1.001)
        assert len(set(best.attention.argmax(axis=1))) > 1


def test_a_token_outside_the_vocabulary_reads_as_unknown(subject):
    sentence = subject.sentence(TEXTS[0])
    odd, unknown = (replace(sentence, tokens=(t, *sentence.tokens)) for t in ("☃☃", "<unk>"))
    same(subject.run(odd)[0][0], subject.run(unknown)[0][0])


def test_an_unwanted_row_harms_no_other(subject, options):
    batch = Rows([subject.sentence(text, options) for text in TEXTS[:2]], unwanted=(0,))
    subject.engine.translate(batch)
    same(batch.results[1][0], subject.best(TEXTS[1], options))


@pytest.mark.gpu
@pytest.mark.parametrize("name", GPU_ENGINES)
def test_a_parked_engine_resumes_with_the_same_results(name):
    on_cpu, on_gpu = opened(name, "cpu"), opened(name, "cuda:0")
    expected = on_cpu.best(TEXTS[1])
    for _ in range(2):
        same(on_gpu.best(TEXTS[1]), expected)
        on_gpu.engine.park()
        on_gpu.engine.resume()
    on_cpu.engine.close()
    on_gpu.engine.close()


@pytest.mark.slow
def test_torch_running_out_of_memory_is_recognised():
    torch = pytest.importorskip("torch", reason="needs the 'torch' extra")
    with pytest.raises(RuntimeError) as too_large:
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError) as wrong_size:
        torch.ones(2) @ torch.ones(3)
    assert is_out_of_memory(too_large.value)
    assert not is_out_of_memory(wrong_size.value)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["onnx", "cuda-graphs"])
def test_a_stepwise_beam_ends_where_that_of_transformers_does(name):
    """Seeded models never write an end token, so this takes trained weights."""
    reference = opened("transformers", "cpu")
    subject = opened(name, "cpu", MODELS["transformers"][1] | {"engine": name})
    options = Decoding(beam_size=4, n_best=4)
    for text in ("Thank you.", "Prices rose sharply after a dry summer.", "It is what it is"):
        sentence = subject.sentence(text, options)
        for pair in zip(subject.run(sentence)[0], reference.run(sentence)[0], strict=True):
            same(*pair)


def test_sampling_draws_differently_within_its_bounds(subject):
    hot = replace(SUMMED, n_best=8, random_sampling_topk=-1, random_sampling_temp=3.0)
    (drawn,) = subject.run(subject.sentence(TEXTS[0], hot, max_length=6))
    assert len({each.tokens for each in drawn}) > 1
    narrow = replace(hot, random_sampling_topp=1e-6, n_best=2)
    (drawn,) = subject.run(subject.sentence(TEXTS[0], narrow))
    assert {each.tokens for each in drawn} == {subject.best(TEXTS[0]).tokens}
