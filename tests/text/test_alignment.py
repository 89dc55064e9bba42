"""Tags and emoji with real SentencePiece files, which rewrite text and spell it in bytes."""

from pathlib import Path

import pytest

from tests.support.word_model import Model, copy
from translator_server.loading.tokenizers import SentencePiece, WithinVocabulary

TOY_MODELS = Path(__file__).parent.parent / "support" / "firefox"


@pytest.fixture(scope="module")
def copying_model():
    [path] = (TOY_MODELS / "en-de").glob("*.spm*")
    pieces = SentencePiece(path)
    assert "<0xE6>" in pieces.encode("東")
    return Model(copy, source_tokenizer=WithinVocabulary(pieces), target_tokenizer=pieces)


@pytest.mark.parametrize(
    "words",
    [
        "２０２４２０２４",
        "東京都庁舎前駅",
        "น้ำ ทำ คำ นำ จำ",
        "ﬁne ﬁle ﬂow",
        "ｶﾞｲﾄﾞﾌﾞｯｸ",
        "one—two — three",
    ],
)
def test_tags_stay_on_their_words_after_rewritten_characters(copying_model, words):
    # Words that stand twice can be told apart by attention alone.
    result = copying_model.result(f"The {words} is a red <b>red</b> red car", format="html")
    assert result.translations[0].text.endswith(" is a red <b>red</b> red car")
    assert "placeholder_moved" not in [warning.code for warning in result.warnings]


@pytest.mark.parametrize("symbol", ["😀", "👩🏽‍🚀", "⌘"])
def test_a_symbol_that_has_only_bytes_is_kept_from_the_model(copying_model, symbol):
    copying_model.calls.clear()
    assert symbol in copying_model.text(f"I have a {symbol} red car")
    tokens = [token for call in copying_model.calls for each in call for token in each.tokens]
    assert not {f"<0x{byte:02X}>" for byte in symbol.encode()} & set(tokens)
