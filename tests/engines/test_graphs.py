"""The cuda-graphs engine: its cells, its steps between reads, and its self-check."""

import random
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.engines.test_onnx import SUMS, VOCABULARY, model, sentence
from translator_server.engines import ENGINES, imported
from translator_server.engines.base import Placement
from translator_server.engines.graphs.writer import write_graphs
from translator_server.engines.reference import reference_logits
from translator_server.errors import BadRequestError, LoadError

pytestmark = pytest.mark.slow


class Queue:
    """A batch that starts with one row, and is refilled with the others."""

    def __init__(self, sentences):
        self.sentences, self.waiting = sentences[:1], list(enumerate(sentences))[1:]
        self.results, self.dropped = {}, set()

    def finish(self, row, hypotheses):
        self.results[row] = hypotheses

    def wanted(self, row):
        return row not in self.dropped

    def refill(self, lanes):
        taken = self.waiting[:lanes]
        del self.waiting[: len(taken)]
        return dict(taken)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_graphs(model(), folder := tmp_path_factory.mktemp("graphs"), "float32")
    return folder


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    pytest.importorskip("torch", reason="needs the 'torch' extra")
    return request.param


def opened(folder, device, compute_type="float32"):
    engine_class = imported("cuda-graphs", ENGINES["cuda-graphs"].engine_class)
    bundle = SimpleNamespace(path=folder, fallback_engine=None)
    return engine_class(bundle, Placement(device, compute_type, cores=1))


@pytest.fixture(scope="module")
def engine(folder, device):
    engine = opened(folder, device)
    yield engine
    engine.close()


def translate(engine, *sentences):
    engine.translate(queue := Queue(list(sentences)))
    return [queue.results[row] for row in range(len(sentences))]


def test_tokens_and_scores_are_those_of_plain_numpy(engine):
    # The output passes through each length that has a graph, and goes on beyond the last.
    one = sentence(50, 270, replace(SUMS, min_length=270), prefix=("w7", "w8"))
    ((found,),) = translate(engine, one)
    source, target = ([VOCABULARY.index(t) for t in each] for each in (one.tokens, found.tokens))
    logits = reference_logits(model(), source, [0, *target[:-1]])[2:]
    scores = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    scores[:, VOCABULARY.index("</s>")] = -np.inf
    assert (found.tokens[:2], len(found.tokens), found.complete) == (("w7", "w8"), 270, False)
    assert target[2:] == scores.argmax(axis=1).tolist()
    assert found.score == pytest.approx(scores.max(axis=1).sum(), rel=1e-4)


@pytest.mark.parametrize("with_beams", [False, True])
def test_a_result_is_the_same_alone_and_in_a_batch_that_reuses_its_cells(engine, with_beams):
    chooser = random.Random(0)
    greedy = replace(SUMS, attention=True, min_length=5, ban_unk_token=True)
    options = [greedy, replace(greedy, min_length=0)]
    if with_beams:
        options += replace(greedy, beam_size=3, n_best=2), replace(greedy, block_ngram_repeat=2)
    sentences = [
        sentence(
            chooser.choice([1, 9, 30, 70, 140]), chooser.randint(1, 30), chooser.choice(options)
        )
        for _ in range(300)
    ]
    for one, together in list(zip(sentences, translate(engine, *sentences), strict=True))[::10]:
        for loaded, alone in zip(together, translate(engine, one)[0], strict=True):
            assert (loaded.tokens, loaded.score) == (alone.tokens, pytest.approx(alone.score, 1e-3))
            assert loaded.attention == pytest.approx(alone.attention, abs=1e-3)
            assert loaded.attention.shape == (len(loaded.tokens), len(one.tokens))


def test_sampling_from_the_whole_vocabulary_leaves_a_beam_beside_it_unchanged(engine, monkeypatch):
    monkeypatch.setattr("translator_server.engines.graphs.runner.SHARED_CANDIDATES", 5)
    # So small a share of the probability leaves only the best token to draw.
    narrow = sentence(9, 12, replace(SUMS, random_sampling_topk=-1, random_sampling_topp=1e-6))
    beam = sentence(7, 12, replace(SUMS, beam_size=3))
    (beside,), (drawn,) = translate(engine, beam, narrow)
    assert drawn.tokens == translate(engine, replace(narrow, options=SUMS))[0][0].tokens
    assert beside.tokens == translate(engine, beam)[0][0].tokens


def test_a_model_serves_on_when_another_leaves_its_device(engine, folder, device):
    one = sentence(30, 20)
    before = translate(engine, one)
    other = opened(folder, device)
    other.park()
    other.resume()
    other.close()
    assert translate(engine, one) == before


def test_a_sentence_that_needs_more_cells_than_there_are_is_out_of_memory(engine):
    with pytest.raises(MemoryError):
        translate(engine, sentence(5, 299, replace(SUMS, beam_size=128)))
    with pytest.raises(BadRequestError, match="beam_size of 32"):
        engine.check(replace(SUMS, beam_size=33))


@pytest.mark.parametrize("compute_type", ["float32", "float16", "bfloat16"])
def test_the_self_check_takes_each_precision_and_refuses_wrong_output(
    folder, device, tmp_path, compute_type
):
    opened(folder, device, compute_type).close()
    wrong = shutil.copytree(folder, tmp_path / "wrong")
    np.save(wrong / "memory.weight.npy", -np.load(wrong / "memory.weight.npy"))
    with pytest.raises(LoadError, match=r"self-check failed.*'engine' to ctranslate2"):
        opened(wrong, device, compute_type)
