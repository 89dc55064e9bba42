"""Runs the document mode on a stand-in model, which translates words by a simple rule."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from translator_server import bundle
from translator_server.bundle import Bundle, Frame
from translator_server.config.schema import ModelConfig
from translator_server.engines.base import Hypothesis
from translator_server.messages import Call, Decoding, Item, Languages
from translator_server.pipeline.nmt import NmtPipeline
from translator_server.telemetry.meter import Meter

FRAME = Frame(before=("<to-de>",), after=("</s>",), target_prefix=("<de>",))
# Matches a word or one other character, with any space before it: ` Hi`, `!`.
TOKEN = re.compile(r" ?(?:\w+|\S)")


class Tokenizer(bundle.Tokenizer):
    """Like t5-small's, it lacks braces, emoji and most of Unicode, and it loses spacing."""

    def encode(self, text):
        spaced = " " + " ".join(text.split())
        return [token.replace(" ", "▁") for token in TOKEN.findall(spaced)]

    def decode(self, tokens):
        return "".join(tokens).replace("▁", " ").strip()

    def knows(self, character):
        return character not in "{}<\\~^" and (
            character.isascii() or character in "äöüéß“”„’。你好"
        )


def copy(tokens):
    return list(enumerate(tokens))


def append_o(tokens):
    """Translates a word by adding an `o`, which shows what the model was given."""
    return [(i, t + "o" if re.search("[a-z]$", t) else t) for i, t in enumerate(tokens)]


def backwards(tokens):
    """Also reverses the words, and keeps a final stop at the end."""
    words = [(i, t) for i, t in reversed(append_o(tokens)) if t != "."]
    if tokens[-1] == ".":
        words.append((len(tokens) - 1, "."))
    return words


def says(text):
    return lambda tokens: [(0, token) for token in Tokenizer().encode(text)]


class Model:
    """`rule` maps source tokens to target tokens, each with the position that it attends to."""

    def __init__(self, rule=append_o, aligns=True, max_tokens=512, protect=(), **bundle_fields):
        self.rule = rule
        # Each call of `decode` adds its list of sentences.
        self.calls = []
        self.bundle = Bundle(
            engine="fake",
            path=Path(),
            stamp="",
            weight_bytes=0,
            source_tokenizer=Tokenizer(),
            target_tokenizer=Tokenizer(),
            languages=Languages(("en",), ("de",), "en", "de"),
            frame=lambda source, target: FRAME,
            max_tokens=max_tokens,
            decoding=Decoding(),
            text="document",
            aligns=aligns,
        )
        self.bundle = replace(self.bundle, **bundle_fields)
        self.config = ModelConfig(id=0, model="words", protect=protect, cache_size=0)

    def decode(self, sentences):
        self.calls.append(sentences)
        return (self._answer(sentence) for sentence in sentences)

    def _answer(self, sentence):
        assert len(sentence.tokens) <= self.bundle.max_tokens
        pairs = [(-1, token) for token in sentence.prefix] + self.rule(sentence.tokens[1:-1])
        complete = len(pairs) < sentence.max_length
        pairs = pairs[: sentence.max_length]
        attention = None
        if sentence.options.attention:
            attention = np.eye(len(sentence.tokens))[[position + 1 for position, _ in pairs]]
        tokens = tuple(token for _, token in pairs)
        # Each lower rank adds a "!", scores one less, and has no attention.
        return [
            Hypothesis(
                tokens + ("!",) * rank, -len(tokens) - rank, complete, None if rank else attention
            )
            for rank in range(sentence.options.n_best)
        ]

    def pieces(self, *items, **call):
        pipeline = NmtPipeline(self.config, self.bundle, lambda options: None)
        return pipeline.translate(items, self.decode, Meter("words"), Call(**call))

    def result(self, src, **fields):
        pieces = list(self.pieces(Item(src, **fields)))
        assert "".join(piece.text for piece in pieces) == pieces[-1].result.translations[0].text
        return pieces[-1].result

    def text(self, src, **fields):
        return self.result(src, **fields).translations[0].text

    def warnings(self, src, **fields):
        return [notice.code for notice in self.result(src, **fields).warnings]

    def sees(self, src, **fields):
        """Return the sentences that the model is given in the first round."""
        self.calls.clear()
        self.result(src, **fields)
        return [Tokenizer().decode(s.tokens[1:-1]) for call in self.calls[:1] for s in call]
