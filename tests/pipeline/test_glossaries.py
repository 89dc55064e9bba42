"""Glossaries that items share: their order, their one index, and their way to a replica."""

import pickle
from xml.etree import ElementTree

import pytest

from tests.support.word_model import Model, says
from translator_server.errors import TooLargeError
from translator_server.glossary import Glossary
from translator_server.messages import Item

DOCUMENT = {"model": "one", "text": "document"}


class CountedTerms(dict):
    """It counts how often all its terms are read, which indexing does."""

    readings = 0

    def items(self):
        self.readings += 1
        return super().items()


def texts(server, *items):
    return [result.translations[0].text for result in server.translate(items)]


def test_the_items_terms_win_then_the_shared_and_then_the_models(fake_server):
    server = fake_server(DOCUMENT | {"glossary": dict.fromkeys(["a", "b", "c", "a d"], "model")})
    shared = (Glossary({"a": "first", "b": "first"}), Glossary({"b": "second", "e": "second"}))
    item = Item("a, b, c, e, a d", glossary={"a": "own"}, glossaries=shared)
    assert texts(server, item) == ["own, first, model, second, model"]


def test_a_glossary_is_indexed_once(fake_server):
    server = fake_server(DOCUMENT)
    own, stored = CountedTerms(cat="Katze"), CountedTerms(dog="Hund")
    glossary = Glossary(stored)
    for _ in range(2):
        items = [Item("cat or dog", glossary=own, glossaries=(glossary,))] * 50
        assert texts(server, *items) == ["Katze or Hund"] * 50
    assert (own.readings, stored.readings) == (2, 1)


def test_unpickling_gives_one_object_for_as_long_as_it_is_remembered(monkeypatch):
    def sent(glossary):
        return pickle.loads(pickle.dumps(Item("x", glossaries=(glossary,)))).glossaries[0]

    cat = Glossary({"cat": "Katze"})
    first = sent(cat)
    assert first.terms == {"cat": "Katze"}
    assert sent(Glossary({"cat": "Kater"})) is not first
    assert sent(cat) is first
    monkeypatch.setattr("translator_server.glossary.MAX_REMEMBERED_BYTES", 30)
    sent(Glossary({"dog": "Hund"}))
    assert sent(cat) is not first


@pytest.mark.parametrize("hooks", [[], ["tests.support.opennmt_hooks.pre"]])
def test_a_pivot_keeps_exactly_the_terms_that_the_item_put_in(fake_server, hooks):
    first = {"source": "es", "target": "en", "glossary": {"perro": "dog"}, "preprocess": hooks}
    second = {"source": "en", "target": "de"}
    second["glossary"] = {"dog": "Hund", "gift": "Geschenk", "art": "Kunst"}
    server = fake_server(DOCUMENT | first, DOCUMENT | second)
    stored = Glossary({"veneno": "Gift", "especie": "art"})
    item = Item("veneno, perro, art", source="es", target="de", glossaries=(stored,))
    assert texts(server, item) == ["Gift, Hund, Kunst"]


@pytest.mark.parametrize(
    ("src", "translation", "answer"),
    [
        ("nine apples>", "]]", None),
        ("apples>", "]]", None),
        ("nine apples]>", "]", None),
        ("nine apples", "a\x01\x0b\ufffe", None),
        ("nine > pears", "", "neun ]]>"),
        ("nine pears", "", "neun\x01 ]]>"),
    ],
)
def test_xml_stays_well_formed(src, translation, answer):
    model = Model(says(answer)) if answer else Model()
    output = model.text(f"<a>{src}</a>", format="xml", glossary={"apples": translation})
    assert ElementTree.fromstring(output).text != src


def test_what_a_glossary_writes_is_bounded():
    model = Model()
    assert len(model.text("a\n" * 20, glossary={"a": "x" * 300_000})) > 6_000_000
    for fields in ({"src": "a\n" * 5000}, {"src": "a", "opt": {"n_best": 32}}):
        with pytest.raises(TooLargeError, match="glossaries may add"):
            model.text(**fields, glossary={"a": "x" * 300_000})
    assert not model.calls


@pytest.mark.parametrize(
    "glossary",
    [
        {"a " * 2000 + "b": "x"},
        {f"a {n:012b}".translate({48: "b", 49: "B"}): "x" for n in range(4096)},
    ],
    ids=["one long term", "one term in many cases"],
)
def test_terms_that_overlap_without_end_are_refused(glossary):
    with pytest.raises(TooLargeError, match="overlap too often"):
        Model().text("a " * 2000 + "a bbbbbbbbbbbb " * 500, glossary=glossary)


def test_the_model_sees_a_terms_translation_but_not_a_name_that_has_to_stay(fake_server, world):
    terms = {"Silver Fox": "Silver Fox", "Red Sea": "Rotes Meer", "Laptop": "Laptop"}
    item = Item("Open Silver Fox on the Laptop by the Red Sea.", glossary=terms)
    assert texts(fake_server(DOCUMENT), item) == [
        "Open Silver Fox on the Laptop by the Rotes Meer."
    ]
    assert world.batches[0] == ["Open X1 on the Laptop by the Rotes Meer."]
