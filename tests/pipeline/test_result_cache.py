"""A remembered result must be the one that the item would get anew."""

from dataclasses import fields, replace

import pytest

from tests.support.word_model import Model, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.glossary import Glossary
from translator_server.messages import Call, Item
from translator_server.pipeline import Pipeline
from translator_server.pipeline.result_cache import MAX_CHARACTERS
from translator_server.telemetry.meter import Meter

ITEM = Item('Ask <x>the man</x> at <img alt="home">. Go\nhome.', format="html")
# Each field that the pipeline reads has another value here.
CHANGES = {
    "src": "Go home.",
    "source": "fr",
    "target": "fr",
    "format": "text",
    "ref": "Frag",
    "glossary": {"man": "Mann"},
    "glossaries": (Glossary({"man": "Herr"}),),
    "opt": {"max_length": 3},
    "ignore_tags": ("x",),
    "non_splitting_tags": ("x",),
    "splitting_tags": ("x",),
    "translate_attributes": True,
    "split": "none",
}


class CountingTokenizer(Tokenizer):
    calls = 0

    def encode(self, text):
        self.calls += 1
        return super().encode(text)


class Served:
    def __init__(self, **config):
        self.tokenizer = CountingTokenizer()
        self.model = Model(source_tokenizer=self.tokenizer)
        self.meter = Meter("test", lambda *_: None)
        config = ModelConfig(id=0, model="words", **config)
        self.pipeline = Pipeline(config, self.model.bundle, lambda options: None)

    def pieces(self, *items, streaming=False):
        call = Call(streaming=streaming)
        return list(self.pipeline.translate(items, self.model.decode, self.meter, call))

    def reads(self, item, **call):
        """Translate an item, and tell whether its text had to be read."""
        before = self.tokenizer.calls
        self.pieces(item, **call)
        return self.tokenizer.calls > before


def test_a_repeated_item_is_not_read_again_but_is_counted():
    served = Served()
    item = Item("Go home. Sleep.")
    assert [served.reads(item), served.reads(item)] == [True, False]
    assert served.meter.sentences == 4


def test_known_and_new_items_keep_their_order():
    items = [Item(src) for src in ("Go home. Sleep.", "", "Ask <b>him</b>", "Eat. Drink.", "Stop")]
    served = Served()
    served.pieces(*items[::2])
    pieces = served.pieces(*items)
    results = [(piece.index, piece.result) for piece in pieces if piece.result]
    anew = Served(cache_size=0).pieces(*items)
    assert results == [(piece.index, piece.result) for piece in anew if piece.result]
    for index, result in results:
        text = "".join(piece.text for piece in pieces if piece.index == index)
        assert text == result.translations[0].text


def test_every_field_of_an_item_is_accounted_for():
    """The registry has used up the first two, and only hooks read the last."""
    unread = {"model", "stored_glossaries", "fields"}
    assert {field.name for field in fields(Item)} == CHANGES.keys() | unread


@pytest.mark.parametrize("name", CHANGES)
def test_an_item_that_differs_is_read_anew(name):
    served = Served()
    other = replace(ITEM, **{name: CHANGES[name]})
    assert [served.reads(ITEM), served.reads(ITEM), served.reads(other)] == [True, False, True]
    assert served.pieces(ITEM)[-1].result == Served(cache_size=0).pieces(ITEM)[-1].result


@pytest.mark.parametrize(
    ("config", "item", "streaming"),
    [
        ({"cache_size": 0}, ITEM, False),
        ({}, ITEM, True),
        ({}, replace(ITEM, opt={"random_sampling_topk": 5}), False),
        ({}, replace(ITEM, opt={"n_best": 2}), False),
        ({}, Item("Go" + " " * MAX_CHARACTERS), False),
        ({}, Item("go " * (MAX_CHARACTERS // 3)), False),
        ({}, Item("Go.\n" * 20), False),
        ({"postprocess": [f"{__name__}.unchanged"]}, ITEM, False),
    ],
)
def test_what_is_not_remembered(config, item, streaming):
    served = Served(**config)
    served.pieces(item)
    assert served.reads(item, streaming=streaming)


def unchanged(item, model):
    return item


def test_the_result_that_was_used_least_recently_goes():
    served = Served(cache_size=8)
    one, two, three = (Item(src) for src in ("One", "Two", "Three"))
    for item in (one, two, one, three):
        served.pieces(item)
    assert [served.reads(item) for item in (one, three, two)] == [False, False, True]
