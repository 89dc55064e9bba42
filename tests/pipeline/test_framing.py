"""`replace_unk`, which the pipeline applies for every engine as it takes the frame off."""

import numpy as np
import pytest

from tests.support import tiny_models
from tests.support.word_model import Model
from translator_server.bundle import Frame
from translator_server.engines.base import Hypothesis

T5_FRAME = Frame(before=("▁translate", "▁English", "▁to", "▁German", ":"), after=("</s>",))
TAGGED_FRAME = Frame(before=("eng_Latn",), after=("</s>",), target_prefix=("deu_Latn",))

both_modes = pytest.mark.parametrize("mode", ["raw", "document"])


def translated(mode, output, frame=T5_FRAME, unknown_token="<unk>", replace_unk=True):
    """Translate "Ask Zoe now" with a model that writes `output`.

    Each entry of `output` is a token, and its attention on the source's tokens by name.
    """

    def answer(sentence):
        written = [(token, {}) for token in sentence.prefix] + output
        attention = [[shares.get(token, 0) for token in sentence.tokens] for _, shares in written]
        tokens = tuple(token for token, _ in written)
        return [Hypothesis(tokens, -1.0, attention=np.array(attention))]

    model = Model(text=mode, frame=lambda *pair: frame, unknown_token=unknown_token)
    model.decode = lambda sentences: map(answer, sentences)
    return model.text("Ask Zoe now", opt={"replace_unk": replace_unk})


@both_modes
@pytest.mark.parametrize("frame", [Frame(), T5_FRAME, TAGGED_FRAME])
def test_each_unknown_token_becomes_the_source_token_that_it_attended_to(mode, frame):
    output = [("▁Frag", {"▁Ask": 1}), ("<unk>", {"▁now": 1}), ("<unk>", {"▁Zoe": 0.6, "▁now": 0.4})]
    assert translated(mode, output, frame) == "Frag now Zoe"


@both_modes
@pytest.mark.parametrize("favourite", [*T5_FRAME.before, *T5_FRAME.after])
def test_no_token_of_the_prompt_is_copied(mode, favourite):
    output = [("▁Frag", {"▁Ask": 1}), ("<unk>", {favourite: 0.9, "▁Zoe": 0.1})]
    assert translated(mode, output) == "Frag Zoe"


@both_modes
def test_the_model_names_its_own_unknown_token(mode):
    output = [("▁Frag", {"▁Ask": 1}), ("[UNK]", {"▁Zoe": 1})]
    assert translated(mode, output, unknown_token="[UNK]") == "Frag Zoe"


def test_attention_alone_replaces_nothing():
    output = [("▁Frag", {"▁Ask": 1}), ("<unk>", {"▁Zoe": 1})]
    assert translated("raw", output, replace_unk=False) == "Frag<unk>"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["ctranslate2", "onnx"])
def test_a_t5_that_writes_only_unknown_tokens_copies_only_its_source(
    tmp_path, tmp_path_factory, monkeypatch, engine
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tiny_models.copy_of("t5", tmp_path_factory)
    safetensors = pytest.importorskip("safetensors.numpy")
    weights = safetensors.load_file(folder / "model.safetensors")
    # The first value of every state is large, and only the unknown token's logit reads it.
    unknown_id = 2
    weights["shared.weight"][:, 0] = 100
    weights["lm_head.weight"] = np.zeros_like(weights["shared.weight"])
    weights["lm_head.weight"][unknown_id, 0] = 1
    safetensors.save_file(weights, folder / "model.safetensors")

    entry = tiny_models.tiny("t5", tmp_path_factory).entry(model=str(folder), engine=engine)
    sources = ["cat", "small", "old", "my"]
    items = [{"src": source, "opt": {"replace_unk": True}} for source in sources]
    texts, _ = tiny_models.translate(tmp_path, entry, *items)
    for source, text in zip(sources, texts, strict=True):
        assert text and set(text) <= set(f" {source}")
