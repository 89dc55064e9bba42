"""A large request is bounded, and can be stopped before it reaches the engine."""

import pytest

from tests.support.stand_in import Words
from tests.support.word_model import Model, Tokenizer
from translator_server.errors import BadRequestError, ClientGoneError, TooLargeError
from translator_server.messages import Call, Item
from translator_server.pipeline.nmt.cache import BYTES_PER_SENTENCE
from translator_server.text.bounds import WINDOW


@pytest.fixture(autouse=True)
def eager_checks(monkeypatch):
    """These tests count the checks, which must not depend on how fast the machine is."""
    monkeypatch.setattr("translator_server.deadline.POLL_SECONDS", 0)


def test_a_request_that_should_stop_is_not_tokenized_to_its_end(fake_server, monkeypatch):
    server = fake_server({"model": "one", "load": True, "text": "document"})
    encoded = []

    def encode(_, text):
        encoded.append(text)
        return text.split()

    monkeypatch.setattr(Words, "encode", encode)

    def check():
        if encoded:
            raise ClientGoneError

    text = " ".join(f"This is line {n}." for n in range(5000))
    with pytest.raises(ClientGoneError):
        server.translate([Item(text)], Call(check=check))
    assert 0 < len(encoded) < 1000


def test_the_sentences_of_a_text_are_bounded(fake_server, monkeypatch):
    monkeypatch.setattr("translator_server.text.bounds.MAX_SENTENCES", 4)
    server = fake_server({"model": "one", "text": "document"})
    assert len(server.translate([Item("One.\nTwo.")] * 3)) == 3
    with pytest.raises(TooLargeError, match="4 sentences"):
        server.translate([Item("One.\n" * 5)])


@pytest.mark.parametrize(
    ("unit", "text_format"),
    [
        *((unit, "text") for unit in ("1 ", ".", "a", "🎉", "% ", "<a ", "\u0f72\u0f71", "\u2003")),
        ("<!-- a --> 1 2 3 4 5 6 7 8 9", "html"),
        ("1 [2] ", "markdown"),
    ],
)
def test_a_long_text_is_read_in_steps_that_each_check_on_the_request(unit, text_format):
    """None of these has a sentence, at which the pipeline would check anyway."""
    src = unit * (20 * WINDOW // len(unit))
    checks = []
    [piece] = Model().pieces(Item(src, format=text_format), check=lambda: checks.append(None))
    assert piece.text == src
    assert len(checks) >= 20


@pytest.mark.parametrize(
    "items",
    [[Item("Go home.\n" * 25)], [Item("Go home.")] * 25],
    ids=["one text", "many texts"],
)
@pytest.mark.parametrize(("limit", "value"), [("CHUNK_CHARACTERS", 80), ("CHUNK_SENTENCES", 10)])
def test_a_large_request_goes_through_in_chunks(monkeypatch, items, limit, value):
    monkeypatch.setattr(f"translator_server.pipeline.{limit}", value)
    model = Model()
    results = {piece.index: piece.result for piece in model.pieces(*items) if piece.result}
    assert [len(call) for call in model.calls] == [10, 10, 5]
    assert [results[index].translations[0].text for index in range(len(items))] == [
        item.src.replace("Go home", "Goo homeo") for item in items
    ]


def test_an_item_that_cannot_be_served_is_refused_before_any_chunk(monkeypatch):
    monkeypatch.setattr("translator_server.pipeline.CHUNK_SENTENCES", 1)
    model = Model(text="raw")
    with pytest.raises(BadRequestError, match="html"):
        list(model.pieces(Item("One."), Item("Two.", format="html")))
    assert not model.calls


@pytest.mark.parametrize(
    ("unit", "text_format"),
    [("{a} 1 ", "text"), ("<i/>", "xml"), ("&amp;", "html"), ("\n", "text"), ("*a* ", "markdown")],
)
def test_the_markers_of_a_text_are_bounded(monkeypatch, unit, text_format):
    monkeypatch.setattr("translator_server.text.bounds.MAX_MARKERS", 2000)
    model = Model()
    assert model.text(unit * 300, format=text_format)
    with pytest.raises(TooLargeError, match="2000 tags"):
        model.text(unit * 3000, format=text_format)


def test_sentences_times_ranks_are_bounded():
    model = Model()
    with pytest.raises(TooLargeError, match="n_best"):
        model.text("Go.\n" * 3000, opt={"n_best": 32})
    assert not model.calls


def test_a_long_sentence_is_judged_by_the_cost_of_its_clauses():
    assert Model().text("go, " * 400, opt={"beam_size": 16, "max_length": 4096}) == "goo, " * 400


def test_heaped_marks_never_reach_the_model():
    class ReadsAll(Tokenizer):
        def knows(self, character):
            return True

    marks = "\u0f72" * 2000 + "\u0f71" * 2000
    model = Model(source_tokenizer=ReadsAll())
    assert model.sees(f"I have {marks}") == ["I have X1"]
    assert model.sees("I have it", glossary={"it": marks}) == ["I have X1"]


def test_raw_text_is_tokenized_only_as_far_as_the_model_reads(fake_server, monkeypatch):
    server = fake_server({"model": "one", "load": True})
    lengths = []
    monkeypatch.setattr(Words, "encode", lambda _, text: lengths.append(len(text)) or text.split())
    [result] = server.translate([Item("go " * 500_000)])
    assert max(lengths) <= 50_000
    assert "first 1000 of the text's many tokens" in result.warnings[0].message


def test_the_cache_weighs_bytes(fake_server, world):
    server = fake_server({"model": "one", "cache_size": 10})
    heavy = [Item(letter * 2 * BYTES_PER_SENTENCE) for letter in "abc"]
    server.translate([Item("light")])
    server.translate([Item("x" * 6 * BYTES_PER_SENTENCE)])
    world.batches.clear()
    server.translate([Item("light")])
    assert world.batches == [], "an entry too heavy for the cache pushed the others out"
    server.translate(heavy)
    world.batches.clear()
    server.translate(heavy)
    assert world.batches == [[heavy[0].src]]
