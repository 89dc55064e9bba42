"""A large request is bounded, and can be stopped before it reaches the engine."""

import pytest

from tests.support.stand_in import Words
from translator_server.errors import ClientGoneError, TooLargeError
from translator_server.messages import Call, Item


def test_a_request_that_should_stop_is_not_tokenized_to_its_end(fake_server, monkeypatch):
    server = fake_server({"model": "one", "load": True, "text": "document"})
    encoded = []

    def encode(_, text):
        encoded.append(text)
        return text.split()

    monkeypatch.setattr("translator_server.deadline.POLL_SECONDS", 0)
    monkeypatch.setattr(Words, "encode", encode)

    def check():
        raise ClientGoneError

    text = " ".join(f"This is line {n}." for n in range(5000))
    with pytest.raises(ClientGoneError):
        server.translate([Item(text)], Call(check=check))
    assert 0 < len(encoded) < 1000


def test_the_sentences_of_a_request_are_bounded(fake_server, monkeypatch):
    monkeypatch.setattr("translator_server.pipeline.document.MAX_SENTENCES", 4)
    server = fake_server({"model": "one", "text": "document"})
    assert len(server.translate([Item("One.\nTwo.")] * 2)) == 2
    with pytest.raises(TooLargeError, match="4 sentences"):
        server.translate([Item("One.\nTwo.")] * 2 + [Item("Three.")])
