"""Small files that translators of files are known to get wrong. The results are model-labelled."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.sample_files import members, models_of
from tests.support.word_model import Model, Tokenizer, append_o
from translator_server import TranslationServer
from translator_server.files.translation import FileTranslation, ModelAccess
from translator_server.messages import Call, Item

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text("utf-8"))


class Unspaced(Tokenizer):
    """It knows every letter, and with Japanese it writes no spaces."""

    def knows(self, character):
        return character.isalpha() or super().knows(character)

    def decode(self, tokens):
        return re.sub(r" (?=[あ-ん])", "", super().decode(tokens))


def into_japanese(tokens):
    return [(i, "▁あい" if token[-1].islower() else token) for i, token in enumerate(tokens)]


def stand_in(case):
    """A case with a `source` has languages that t5-small lacks."""
    rule = into_japanese if case["target"] == "ja" else append_o
    return models_of(Model(rule, source_tokenizer=Unspaced(), target_tokenizer=Unspaced()))


@pytest.fixture(scope="module")
def t5_small():
    with closing(TranslationServer()) as server:
        server.start(Path(__file__).parents[2] / "conf.json")
        yield ModelAccess(server.route, lambda items: server.stream(items, Call()))


def marked(case):
    marks = [] if "source" in case else [pytest.mark.slow]
    return pytest.param(case, id=case["file"], marks=marks)


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_a_case_holds(case, request):
    models = stand_in(case) if "source" in case else request.getfixturevalue("t5_small")
    data = (FOLDER / case["file"]).read_bytes()
    options = Item("", target=case["target"])
    data = FileTranslation(case["file"], data, options, models).translate().data
    text = (members(data)[case["member"]] if case["member"] else data).decode()
    assert not [each for each in case["match"] if not re.search(each, text)], text
    assert not [each for each in case["absent"] if re.search(each, text)], text
