"""The ONNX Runtime engine: its graphs, its slots, and the bounds of its memory."""

import json
import random
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest

from translator_server.engines.base import Hypothesis, Placement, Sentence
from translator_server.engines.onnx import builder, runner, writer
from translator_server.engines.onnx.engine import OnnxEngine
from translator_server.engines.onnx.layout import STEP, WEIGHTS, Layout
from translator_server.engines.onnx.slots import Slots
from translator_server.engines.onnx.targets import KeyValueCache
from translator_server.engines.reference import reference_logits
from translator_server.engines.stepwise.layout import PROBE
from translator_server.errors import BadRequestError, LoadError
from translator_server.messages import Decoding
from translator_server.registry.server import TranslationServer
from translator_server.weights import transformer as parts

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/text/cases.json").read_bytes())["cases"]
VOCABULARY = ["<s>", "</s>", "<unk>", *(f"w{number}" for number in range(60))]
WIDTH, HEADS = 48, 4
CPU = Placement("cpu", "int8", cores=2)
SUMS = Decoding(length_penalty="none")


def model(**changes: Any) -> parts.Transformer:
    """Random weights, with a head size that needs padding and both kinds of position."""
    generator = np.random.default_rng(0)

    def normal(*shape: int, spread: float = 0.15) -> Any:
        return generator.normal(0, spread, shape).astype(np.float32)

    def linear(outputs: int = WIDTH, inputs: int = WIDTH) -> parts.Linear:
        return parts.Linear(normal(outputs, inputs), normal(outputs))

    def norm() -> parts.Norm:
        return parts.Norm(1 + normal(WIDTH), normal(WIDTH))

    def attention() -> parts.Attention:
        return parts.Attention(norm(), linear(), linear(), linear(), linear())

    def stack(cross: Callable[[], Any]) -> parts.Stack:
        layers = [
            parts.Layer(
                attention(), parts.FeedForward(norm(), linear(64), linear(inputs=64)), cross()
            )
            for _ in range(2)
        ]
        return parts.Stack(
            VOCABULARY,
            normal(len(VOCABULARY), WIDTH, spread=1),
            layers,
            HEADS,
            positions=normal(300, WIDTH, spread=1),
            relative_bias=normal(32, HEADS, spread=1),
            final_norm=norm(),
        )

    whole = parts.Transformer(
        stack(lambda: None), stack(attention), linear(len(VOCABULARY)), "relu", True, 1e-5
    )
    return replace(whole, **changes)


def opened(folder: Path, placement: Placement = CPU) -> OnnxEngine:
    bundle = {"path": folder, "compute_type": placement.compute_type, "cpu_only": False}
    return OnnxEngine(type("Bundle", (), bundle), placement)


@pytest.fixture(scope="module")
def folders(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    made = {name: tmp_path_factory.mktemp(name) for name in ("int8", "float32")}
    for precision, folder in made.items():
        writer.write_onnx(model(), folder, precision)
    return made


def sentence(length: int, cap: int, options: Decoding = SUMS, prefix: Any = ()) -> Sentence:
    words = random.Random(length * 1000 + cap).choices(VOCABULARY[3:], k=length)
    return Sentence(tuple(words), prefix, cap, options)


class Queue:
    """A batch of one first row, whose others wait. The engine polls `wanted` once a step."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.all, self.sentences = list(sentences), sentences[:1]
        self.waiting = list(range(1, len(sentences)))
        self.results: dict[int, Hypothesis] = {}
        self.dropped: set[int] = set()

    def finish(self, row: int, hypotheses: Sequence[Hypothesis]) -> None:
        assert row not in self.results
        (self.results[row],) = hypotheses

    def wanted(self, row: int) -> bool:
        return row not in self.dropped

    def refill(self, lanes: int) -> dict[int, Sentence]:
        taken, self.waiting = self.waiting[:lanes], self.waiting[lanes:]
        return {row: self.all[row] for row in taken}


def alone(engine: OnnxEngine, one: Sentence) -> Hypothesis:
    engine.translate(queue := Queue([one]))
    return queue.results[0]


@pytest.fixture
def steps(monkeypatch: pytest.MonkeyPatch) -> list[Callable[[Slots, int], None]]:
    """Functions to call before each step, with the slots and the number of rows that advance."""
    watchers: list[Callable[[Slots, int], None]] = []
    step = Slots.step

    def watched(slots: Slots, session: Any, tokens: Sequence[int]) -> Any:
        for watcher in watchers:
            watcher(slots, len(tokens))
        return step(slots, session, tokens)

    monkeypatch.setattr(Slots, "step", watched)
    return watchers


def test_tokens_and_scores_are_those_of_plain_numpy(folders: dict[str, Path]) -> None:
    # Long enough for both caches to grow, and for distances past the last bucket.
    one = sentence(150, 140, replace(SUMS, min_length=140), prefix=("w7", "w8"))
    found = alone(opened(folders["float32"]), one)
    source, target = ([VOCABULARY.index(t) for t in each] for each in (one.tokens, found.tokens))
    logits = reference_logits(model(), source, [0, *target[:-1]])[2:]
    scores = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    scores[:, VOCABULARY.index("</s>")] = -np.inf
    assert (found.tokens[:2], len(found.tokens), found.complete) == (("w7", "w8"), 140, False)
    assert target[2:] == scores.argmax(axis=1).tolist()
    assert found.score == pytest.approx(scores.max(axis=1).sum(), rel=1e-4)


def test_an_int8_result_is_the_same_alone_and_under_load(folders: dict[str, Path]) -> None:
    engine, chooser = opened(folders["int8"]), random.Random(0)
    options = replace(SUMS, attention=True, min_length=90)
    lengths = [1, 2, 5, 9, 14, 16, 17, 30, 63, 64, 120, 200]
    beams = [replace(options, beam_size=size) for size in (1, 1, 1, 2, 4)]
    sentences = [sentence(*chooser.choices(lengths, k=2), chooser.choice(beams)) for _ in range(90)]
    queue = Queue(sentences)
    # Under load, steps run on one thread; alone, on several.
    opened(folders["int8"], replace(CPU, cores=1)).translate(queue)
    assert len(queue.results) == len(sentences)
    for row, one in enumerate(sentences):
        loaded, lone = queue.results[row], alone(engine, one)
        assert (loaded.tokens, loaded.score) == (lone.tokens, lone.score)
        assert np.array_equal(loaded.attention, lone.attention)
        assert loaded.attention.shape == (len(loaded.tokens), len(one.tokens))
        assert loaded.attention.sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_bans_are_honoured(tmp_path: Path) -> None:
    bias = np.zeros(len(VOCABULARY), np.float32)
    bias[[1, 2, 3]] = 60, 40, 20
    projection = replace(model().projection, bias=bias)
    writer.write_onnx(model(projection=projection), tmp_path, "int8")
    engine = opened(tmp_path)

    def output(**options: Any) -> tuple[str, ...]:
        found = alone(engine, sentence(1, 9, Decoding(**options)))
        assert found.complete
        return found.tokens

    assert output() == ()
    assert output(min_length=3) == ("<unk>",) * 3
    assert output(min_length=3, ban_unk_token=True) == ("w0",) * 3
    assert output(min_length=2, block_ngram_repeat=1) == ("<unk>", "w0")
    assert output(min_length=4, block_ngram_repeat=2) == ("<unk>", "<unk>", "w0", "<unk>")


@pytest.mark.parametrize(
    ("length", "cap", "forced", "beam", "most"),
    [
        (2, 20, 20, 1, runner.SEARCHES),
        (2, 20, 20, 4, runner.ROWS),
        (2, 20, 20, 5, 45),
        (256, 20, 20, 1, 8),
        (256, 20, 20, 3, 12),
        (2, 1000, 20, 4, 8),
        (2, 1000, 1000, 4, 4),
        (2, 3, 3, 70, 70),
    ],
)
def test_rows_are_bounded_in_number_by_their_sources_and_by_their_caps(
    folders, steps, length, cap, forced, beam, most
):
    queue = Queue([sentence(length, cap, replace(SUMS, beam_size=beam, min_length=forced))] * 70)
    engine, seen = opened(folders["int8"]), list[int]()

    def watch(slots: Slots, rows: int) -> None:
        seen.append(rows)
        if len(seen) == 15:
            queue.dropped.update(range(70))

    steps.append(watch)
    engine.translate(queue)
    assert max(seen) == most


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_sentences_of_one_length_share_the_encoder_and_keep_their_results(
    folders: dict[str, Path], monkeypatch: pytest.MonkeyPatch, precision: str
) -> None:
    engine, sizes = opened(folders[precision]), list[int]()
    sentences = [sentence(21, cap) for cap in range(10, 18)]
    expected = [alone(engine, one) for one in sentences]
    encode = engine.encode
    monkeypatch.setattr(engine, "encode", lambda some: sizes.append(len(some)) or encode(some))
    engine.translate(queue := Queue(sentences))
    assert sizes == [4, 4]
    for row, lone in enumerate(expected):
        assert queue.results[row].tokens == lone.tokens
        assert queue.results[row].score == pytest.approx(lone.score, rel=1e-5)


def test_a_beam_scores_its_outputs_as_plain_numpy_does(folders: dict[str, Path]) -> None:
    """A lane that took over a wrong part of another's cache would score its output wrongly."""
    for cap in range(20, 30):
        one = sentence(9, cap, replace(SUMS, beam_size=6, min_length=cap), prefix=("w7",))
        found = alone(opened(folders["float32"]), one)
        source, target = ([VOCABULARY.index(t) for t in x] for x in (one.tokens, found.tokens))
        logits = reference_logits(model(), source, [0, *target[:-1]])
        scores = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        assert found.score == pytest.approx(scores[range(1, cap), target[1:]].sum(), rel=1e-4)


def test_a_released_entry_runs_beams_beside_other_rows() -> None:
    (folder,) = ROOT.glob("tests/compat/5be8a54/cache/*/tiny-onnx-int8-*")
    engine, words = opened(folder), Layout.load(folder).source_vocabulary
    options = [replace(SUMS, beam_size=size, attention=True) for size in (1, 3)]
    sentences = [Sentence(tuple(words[n : 3 * n]), (), n, options[n % 2]) for n in range(3, 30)]
    engine.translate(queue := Queue(sentences))
    assert len({found.tokens for found in queue.results.values()}) > 3
    for row, one in enumerate(sentences):
        loaded, lone = queue.results[row], alone(engine, one)
        assert (loaded.tokens, loaded.score) == (lone.tokens, lone.score)
        assert loaded.attention.shape == (len(loaded.tokens), len(one.tokens))


def test_the_cache_shrinks_after_a_long_sentence(folders: dict[str, Path]) -> None:
    cache = KeyValueCache(Layout.load(folders["int8"]), rows=2)
    cache.fit(incoming=280)
    grown = cache.room
    cache.fit(incoming=4)
    assert grown > 280 > 64 >= cache.room


def test_a_row_that_nobody_wants_is_dropped(folders: dict[str, Path], steps: list[Any]) -> None:
    engine, endless, seen = opened(folders["int8"]), replace(SUMS, min_length=99), list[int]()
    kept = sentence(6, 5, endless)
    expected, queue = alone(engine, kept), Queue([sentence(4, 99, endless), kept])
    steps += (lambda slots, rows: seen.append(rows)), (lambda slots, rows: queue.dropped.add(0))
    engine.translate(queue)
    assert (seen, queue.results) == ([2, 1, 1, 1, 1], {1: expected})


@pytest.mark.parametrize("relu_first", [False, True])
def test_the_largest_integer_products_do_not_saturate(tmp_path: Path, relu_first: bool) -> None:
    weight = np.repeat(np.float32([[1], [-1]]), 1024, axis=1)
    with (tmp_path / WEIGHTS).open("wb") as weights:
        graph = builder.Graph(builder.WeightsFile(weights), "int8")
        x = graph.input("x", np.float32, "rows", 1, 1024)
        y = graph.linear(x, parts.Linear(weight), relu_first=relu_first)
        graph.save(tmp_path / STEP, {"y": y})
    rows = np.repeat(np.float32([3, -3, 0, 1, 1]), 1024).reshape(5, 1, 1024)
    (found,) = onnxruntime.InferenceSession(tmp_path / STEP).run(None, {"x": rows})
    assert found == pytest.approx((rows.clip(0) if relu_first else rows) @ weight.T, rel=1e-5)


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("byte", [0, 0xFF])
def test_the_self_check_refuses_wrong_output(
    folders: dict[str, Path], tmp_path: Path, precision: str, byte: int
) -> None:
    folder = shutil.copytree(folders[precision], tmp_path / "copy")
    with (folder / WEIGHTS).open("r+b") as weights:
        weights.seek(-8000, 2)
        weights.write(bytes([byte]) * 6000)
    with pytest.raises(LoadError, match=r"self-check failed.*set 'engine'"):
        opened(folder)


def test_the_self_check_runs_on_words(tmp_path: Path) -> None:
    words = ["▁the", "▁и", "s", "▁a", "▁of", "的"]
    vocabulary = [*VOCABULARY[:3], *(f"<0x{byte:02X}>" for byte in range(53)), ",", *words]
    encoder, decoder = (
        replace(stack, vocabulary=vocabulary) for stack in (model().encoder, model().decoder)
    )
    writer.write_onnx(model(encoder=encoder, decoder=decoder), tmp_path, "int8")
    layout = opened(tmp_path).layout
    assert [vocabulary[index] for index in layout.probe_source] == words
    assert [vocabulary[index] for index in layout.probe_target[1:]] == words[1:]


def test_a_banned_token_does_not_blind_the_self_check(tmp_path: Path) -> None:
    bias = np.float32([-10_000] + [0] * (len(VOCABULARY) - 1))
    projection = replace(model().projection, bias=bias)
    writer.write_onnx(model(projection=projection), tmp_path, "int8")
    opened(tmp_path)
    np.save(tmp_path / PROBE, np.load(tmp_path / PROBE)[::-1])
    with pytest.raises(LoadError, match="self-check failed"):
        opened(tmp_path)


def test_ctranslate2s_own_arguments_are_refused(folders: dict[str, Path]) -> None:
    with pytest.raises(BadRequestError, match=r"'patience'. Remove it"):
        opened(folders["int8"]).check(Decoding(engine_args=(("patience", 2),)))


def test_what_cannot_run_is_refused_at_load(folders: dict[str, Path], tmp_path: Path) -> None:
    with pytest.raises(LoadError, match=r"CPU only.*Set 'device'"):
        opened(folders["int8"], replace(CPU, device="cuda:0"))
    with pytest.raises(LoadError, match="'flash_attention'"):
        opened(folders["int8"], replace(CPU, args={"flash_attention": True}))
    with pytest.raises(LoadError, match="Delete that folder"):
        opened(tmp_path)


@pytest.mark.parametrize("key", ["inter_threads", "intra_threads"])
@pytest.mark.parametrize("count", [-1, 1.5, "2"])
def test_a_negative_or_odd_thread_count_is_refused(folders: dict[str, Path], key, count) -> None:
    with pytest.raises(LoadError, match=f"'{key}' .* must be 1 or more"):
        opened(folders["int8"], replace(CPU, args={key: count}))


def test_a_shared_vocabulary_is_held_once(folders: dict[str, Path]) -> None:
    layout = opened(folders["int8"]).layout
    assert layout.source_vocabulary is layout.target_vocabulary


@pytest.fixture(scope="module")
def t5_small() -> Iterator[TranslationServer]:
    with closing(TranslationServer()) as server:
        server.start(ROOT / "available_models/onnx.example.json")
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_text_cases(t5_small: TranslationServer, case: dict[str, Any]) -> None:
    source = case["src"]
    item = {key: case[key] for key in ("src", "target", "format", "glossary") if key in case}
    (text,) = t5_small.run([{"id": 0, **item}])[0]
    assert not re.search("⁇|<unk>|▁", text)
    assert text == source or not case.get("unchanged")
    assert len(text) <= case.get("max_chars", len(text))
    assert [kept for kept in case.get("keep", ()) if text.count(kept) != source.count(kept)] == []
    assert [pattern for pattern in case.get("match", ()) if not re.search(pattern, text)] == []
