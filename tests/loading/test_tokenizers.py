import random

import pytest
import sentencepiece

from tests.support.tiny_models import train_pieces
from translator_server.loading.tokenizers import SentencePiece

TRAINER_SETTINGS = {
    "usual": {},
    "bpe": {"model_type": "bpe"},
    "bytes": {"byte_fallback": True, "size": 400},
    "symbols": {"control_symbols": ["[SEP]"], "user_defined_symbols": ["<br>"]},
    "no dummy prefix": {"add_dummy_prefix": False},
    "kept spaces": {"remove_extra_whitespaces": False},
    "spaces as suffixes": {"treat_whitespace_as_suffix": True},
    "rules for writing": {"denormalization_rule_tsv": "rules.tsv"},
}


@pytest.mark.parametrize("name", TRAINER_SETTINGS)
def test_pieces_are_written_as_the_library_writes_them(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # This rule writes "e" as "3".
    (tmp_path / "rules.tsv").write_text("65\t33\n")
    pieces = train_pieces(tmp_path / "pieces.model", **TRAINER_SETTINGS[name])
    library = sentencepiece.SentencePieceProcessor(model_file="pieces.model")
    tokenizer = SentencePiece(tmp_path / "pieces.model")
    chooser = random.Random(0)
    for _ in range(2000):
        tokens = ["▁"] * chooser.randrange(3) + chooser.choices(pieces, k=chooser.randrange(1, 5))
        assert tokenizer.decode(tokens) == library.decode(tokens), tokens


def test_a_control_token_is_never_written(tmp_path):
    first, second, word = train_pieces(tmp_path / "pieces.model")[-3:]
    tokenizer = SentencePiece(tmp_path / "pieces.model", [first])
    tokenizer.treat_as_control([second])
    assert tokenizer.decode([first, word]) == tokenizer.decode([second, word]) == word
