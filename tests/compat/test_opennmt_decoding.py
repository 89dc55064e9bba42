"""Decoding options, the raw pipeline and hooks, on the CTranslate2 and RNN engines."""

import subprocess
import sys

import pytest

from tests.support import opennmt, opennmt_hooks
from tests.support.opennmt import (
    AEPFEL,
    APPLES,
    CT2,
    LSTM,
    ON_TORCH,
    altered,
    best,
    both_engines,
    recorded,
    translate,
    write_config,
)
from translator_server.errors import BadRequestError, HookError, LoadError
from translator_server.pipeline.hooks import check_hooks
from translator_server.pipeline.nmt.report_align import word_numbers

own_cache, serve = opennmt.own_cache, opennmt.serve

SENTENCES = [item["src"] for item in recorded("expected/lstm_beam1_nbest1.json")["request"][:12]]
# These models were trained to copy letters as capitals, and have no capital for "j".
letter_models = pytest.mark.parametrize(
    "entry",
    [
        pytest.param({"model": "variants/v3_relative.pt"}, id="ct2"),
        pytest.param({"model": "variants/v3_gru_bridge_mlp.pt"}, id="rnn", marks=ON_TORCH),
    ],
)


def codes(result):
    return [warning.code for warning in result.warnings]


def hooks(*names):
    return [f"tests.support.opennmt_hooks.{name}" for name in names]


@both_engines
@pytest.mark.parametrize("beam_size", [1, 5])
@pytest.mark.parametrize("extra", [{}, {"report_align": True}, {"min_length": 30}])
def test_a_result_does_not_depend_on_its_neighbours(serve, entry, beam_size, extra):
    opt = {"beam_size": beam_size, "max_length_ratio": 0.8, **extra}
    server = serve({**entry, "opt": opt, "cache_size": 0})
    together = translate(server, *SENTENCES)
    assert any(codes(result) == ["truncated"] for result in together)
    for sentence, result in zip(SENTENCES, together, strict=True):
        [alone] = translate(server, sentence)
        ours, theirs = result.translations[0], alone.translations[0]
        assert (ours.text, result.warnings) == (theirs.text, alone.warnings)
        assert ours.score == pytest.approx(theirs.score, abs=1e-4)
        assert [pairs for pairs, _ in ours.alignments] == [pairs for pairs, _ in theirs.alignments]
        assert result.target_tokens <= int(result.source_tokens * 0.8) + 5


@both_engines
def test_input_that_is_cut_says_so(serve, entry):
    [result] = translate(serve(entry), "five " * 6000, opt={"max_length": 1, "beam_size": 1})
    assert "of the text's 6000 tokens" in result.warnings[0].message
    assert result.source_tokens < 6000


def test_max_input_length_cuts_with_a_warning(serve):
    server = serve({**CT2, "ct2_translate_batch_args": {"max_input_length": 1}})
    [result] = translate(server, "five apples")
    assert (best([result]), codes(result)) == (["fünf"], ["truncated"])


@both_engines
@pytest.mark.parametrize("beam_size", [1, 5])
def test_ref_starts_only_its_own_translation(serve, entry, beam_size):
    server = serve({**entry, "opt": {"tgt_prefix": True, "beam_size": beam_size}})
    refs = ["Wir haben", None, "Ich habe"]
    texts, scores, _, _ = server.run([{"src": APPLES, "ref": ref} for ref in refs])
    assert texts[0].startswith("Wir haben ") and texts[1].startswith("Ich habe ")
    assert scores[0] < scores[1] == pytest.approx(scores[2], abs=1e-4)


@pytest.mark.slow
def test_an_rnn_whose_scores_are_nan_does_not_load(serve, tmp_path):
    def spoil(saved):
        saved["generator"]["bias"].fill_(float("nan"))

    server = serve({**LSTM, "model": altered("lstm/model.pt", tmp_path / "m.pt", spoil)})
    with pytest.raises(LoadError, match="overflowed its precision"):
        translate(server, APPLES)


@both_engines
def test_penalties_rescale_the_score(serve, entry):
    server = serve({**entry, "opt": {"beam_size": 1, "alpha": 0.6}})
    none, avg, wu = (
        translate(server, APPLES, opt={"length_penalty": name})[0] for name in ("none", "avg", "wu")
    )
    total, length = none.translations[0].score, none.target_tokens + 2
    assert avg.translations[0].score == pytest.approx(total / length**0.6, abs=1e-5)
    assert wu.translations[0].score == pytest.approx(total / ((5 + length) / 6) ** 0.6, abs=1e-5)


@letter_models
@pytest.mark.parametrize("beam_size", [1, 5])
def test_unknown_tokens_are_replaced_or_banned(serve, entry, beam_size):
    server = serve({**entry, "opt": {"beam_size": beam_size}})
    sources = ["c b j", "j"]
    assert all("<unk>" in text for text in best(translate(server, *sources)))
    replaced = best(translate(server, *sources, opt={"replace_unk": True}))
    for source, text in zip(sources, replaced, strict=True):
        copied = {token for token in text.split() if not token.isupper()}
        assert copied and copied <= set(source.split())
    assert "<unk>" not in str(best(translate(server, *sources, opt={"ban_unk_token": True})))


@letter_models
@pytest.mark.parametrize("size", [1, 2])
def test_repeated_ngrams_are_blocked(serve, entry, size):
    def repeats(opt):
        tokens = best(translate(server, "a a a a a a", opt=opt))[0].split()
        ngrams = list(zip(*(tokens[start:] for start in range(size)), strict=False))
        return len(ngrams) - len(set(ngrams))

    server = serve(entry)
    assert repeats({}) > 0 == repeats({"block_ngram_repeat": size})


@both_engines
@pytest.mark.parametrize("topk", [-1, 10, 100_000])
def test_sampling_varies(serve, entry, topk):
    opt = {"random_sampling_topk": topk, "random_sampling_temp": 20, "n_best": 2}
    results = translate(serve({**entry, "opt": opt}), *[APPLES] * 4)
    assert len({each.text for result in results for each in result.translations}) > 4


@both_engines
def test_a_tiny_nucleus_is_greedy(serve, entry):
    server = serve({**entry, "opt": {"beam_size": 1}})
    sampled = translate(server, *SENTENCES, opt={"random_sampling_topp": 0.001})
    assert best(sampled) == best(translate(server, *SENTENCES))


@both_engines
def test_every_target_word_is_aligned_to_a_source_word(serve, entry):
    results = translate(serve({**entry, "opt": {"report_align": True}}), *SENTENCES)
    for source, result in zip(SENTENCES, results, strict=True):
        translation = result.translations[0]
        pairs = [tuple(map(int, pair.split("-"))) for pair in translation.alignments[0][0].split()]
        assert {j for _, j in pairs} == set(range(len(translation.text.split())))
        assert {i for i, _ in pairs} <= set(range(len(source.split())))


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        ("▁a b ▁ c ▁d", [0, 0, 1, 1, 2]),
        ("a￭ b c ￭. d", [0, 0, 1, 1, 2]),
        ("a b", [0, 1]),
        ("a ｟mrk_case_modifier_C｠ b", [0, 1, 1]),
        ("｟mrk_begin_case_region_U｠ a ｟mrk_end_case_region_U｠ b", [0, 0, 0, 1]),
    ],
)
def test_tokens_are_numbered_by_word(tokens, words):
    assert word_numbers(tokens.split()) == words


@pytest.mark.parametrize("keys", [{"format": "html"}, {"glossary": {"apples": "Birnen"}}])
def test_a_raw_model_refuses_what_it_would_drop(serve, keys):
    with pytest.raises(BadRequestError, match='"text": "document"'):
        translate(serve(CT2), APPLES, **keys)


def test_ctranslate2_arguments_take_effect(serve):
    server = serve(
        {**CT2, "ct2_translate_batch_args": {"suppress_sequences": [["▁Äpfel"]]}},
        {**CT2, "ct2_translate_batch_args": {"use_vmap": True}},
        {**CT2, "ct2_translator_args": {"inter_thread": 1}},
        {**CT2, "ct2_translator_args": {"inter_threads": 0, "intra_threads": 1}},
    )
    assert "Äpfel" not in best(translate(server, APPLES, id=0))[0]
    with pytest.raises(LoadError, match="use_vmap"):
        translate(server, APPLES, id=1)
    with pytest.raises(LoadError, match="ct2_translator_args"):
        translate(server, APPLES, id=2)
    with pytest.raises(LoadError, match="'inter_threads' must be 1 or more"):
        translate(server, APPLES, id=3)


def test_hooks_get_what_they_got_from_opennmt(serve):
    run = recorded("wire.json")["runs"][0]
    [request] = next(case for case in run["cases"] if case["name"] == "hooks split+join")["request"]
    entry = run["conf"]["models"][8] | {
        "preprocess": hooks("pre", "split"),
        "postprocess": hooks("post_keep", "join"),
    }
    opennmt_hooks.calls.clear()
    serve(entry).run([request])
    assert [item for item, _ in opennmt_hooks.calls] == [c["arg0"] for c in run["hook_calls"][:2]]
    model = opennmt_hooks.calls[0][1]
    assert (model.model_id, model.custom_opt) == (8, {"k": "v"})


@pytest.mark.parametrize("kind", ["text", "item"])
def test_hooks_from_before_the_model_argument_work(serve, kind):
    entry = {"preprocess": hooks(f"apples_{kind}"), "postprocess": hooks(f"upper_{kind}")}
    [result] = translate(serve(CT2 | entry), APPLES.replace("apples", "pears"))
    assert result.translations[0].text == AEPFEL.upper()


def test_no_segment_is_lost_without_a_postprocess_hook(serve):
    server = serve({**CT2, "preprocess": hooks("split"), "opt": {"n_best": 2}})
    [result] = translate(server, f" {APPLES} {APPLES}\n")
    assert result.translations[0].text == f" {AEPFEL} {AEPFEL}\n"
    assert result.translations[1].score < result.translations[0].score


@pytest.mark.parametrize(
    ("key", "name"),
    [("preprocess", "boom"), ("preprocess", "join"), ("postprocess", "forgets")],
)
def test_a_failing_hook_is_named(serve, key, name):
    with pytest.raises(HookError, match=name):
        translate(serve({**CT2, key: hooks(name)}), APPLES)


@pytest.mark.parametrize("path", ["no_such_module.f", *hooks("absent", "calls")])
def test_a_hook_that_cannot_be_imported_fails_the_load(serve, path):
    server = serve({**CT2, "preprocess": [path]})
    with pytest.raises(LoadError, match=path):
        translate(server, APPLES)
    assert path in check_hooks(server.models[0].config)[0]


@pytest.mark.slow
def test_a_script_finds_hooks_in_its_working_directory_and_needs_no_torch(tmp_path, request):
    (tmp_path / "mine.py").write_text("def shout(item, model): return item['seg'][0].upper()")
    write_config(tmp_path, [{**CT2, "opt": {"beam_size": 1}, "postprocess": ["mine.shout"]}])
    script = (
        f"import sys; sys.path.insert(0, {str(request.config.rootpath)!r});"
        "from translator_server import TranslationServer;"
        "server = TranslationServer(); server.start('conf.json');"
        "print(*server.run([{'src': 'three'}])[0], 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-I", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "DREI False\n")
