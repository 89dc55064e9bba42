"""Pumps every pattern and reader of `text` with seeded inputs, to find those that are not linear.

Work in C cannot be counted, so CPU time stands for it. No speed is asserted, only its growth: a
text eight times as long takes 8 times as long if the work is linear, and 64 times if it is square.
A growth between the two is measured again before it counts.
"""

import importlib
import pkgutil
import random
import re
import time
from functools import partial

import pytest
import regex

from tests.support.word_model import Model, copy
from tests.text.tables import SYNTAXES, plain
from translator_server import text
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.text.checks.quantities.names import names_of
from translator_server.text.prose import MARKERS

pytestmark = pytest.mark.slow

SCALE = 8
MAX_GROWTH = 28
# The clock is too coarse to tell the growth of anything quicker.
MIN_SECONDS = 0.02
# A pattern backtracks most where it fails at the very end.
DEAD_END = " \0 x"
FILLERS = [*"aA1 \n.-_é你\u0301", "\r\n", "a ", *MARKERS]


def patterns():
    found = {syntax.name: (syntax.compiled, plain(syntax.example)) for syntax in SYNTAXES}
    found["names of units"] = (names_of("de").pattern, "30 square miles")
    for module in pkgutil.walk_packages(text.__path__, f"{text.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            for key, each in value.items() if isinstance(value, dict) else [("", value)]:
                if isinstance(each, re.Pattern | regex.Pattern) and isinstance(each.pattern, str):
                    found[f"{module.name.rpartition('text.')[2]}.{name}{key}"] = (each, "")
    return found


PATTERNS = patterns()


def seconds(work, source):
    start = time.thread_time()
    work(source)
    return time.thread_time() - start


def pumped(pump, size):
    start, unit, end = pump
    return start + unit * (size // len(unit)) + end


def is_linear(work, pump, size):
    for _ in range(3):
        short, long = (seconds(work, pumped(pump, n)) for n in (size, size * SCALE))
        if long < max(MIN_SECONDS, MAX_GROWTH * short):
            return True
    return False


def pumps_for(pattern, example):
    """Yield a start, a unit to repeat, and an end. They are made of the pattern's own literals."""
    rng = random.Random(ascii(pattern.pattern))
    literals = re.findall(r"[A-Za-z]{2,}|[^\w\\]", re.sub(r"\\[A-Za-z]", "", pattern.pattern))
    pool = sorted({*literals, *FILLERS, "\\"})
    for cut in range(len(example)):
        yield example[:cut], example[cut], DEAD_END
        yield "", example[: cut + 1], ""
        yield "", example[cut : cut + rng.randrange(2, 12)], ""
    for unit in pool:
        yield rng.choice(pool), unit, DEAD_END
    for _ in range(150):
        start, unit, end = ("".join(rng.choices(pool, k=rng.randrange(1, 4))) for _ in range(3))
        yield start, unit, end


def slowest_pumps(pattern, example):
    def search_all(source):
        for _ in pattern.finditer(source):
            pass

    pumps = sorted(pumps_for(pattern, example), key=lambda p: seconds(search_all, pumped(p, 600)))
    return search_all, pumps[:-4:-1]


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_is_linear(name):
    search_all, pumps = slowest_pumps(*PATTERNS[name])
    for pump in pumps:
        assert is_linear(search_all, pump, 2000), pump


def test_the_pumps_find_a_pattern_that_is_not_linear():
    search_all, pumps = slowest_pumps(re.compile(r"^\[a\]: \S*[/.#]\S+ *$"), "[a]: a.b")
    assert not is_linear(search_all, pumps[0], 1000)


# These have been slow in this reader or in others like it.
KNOWN_PUMPS = [
    ("[a]: ", ".", " x"),
    ("I have ", "\u0f72\u0f71", ""),
    ("", "> # a\nb\n", ""),
    ("", "[", "a"),
    ("", "[a](", ""),
    ("", "*a _", ""),
    ("", "<a x='", ""),
    ("", "<li><b>", ""),
    ("red ", "<b></b>", "wine"),
    ("", "{n, plural, one {", ""),
    ("", "🇩", ""),
    ("", "Go. ", ""),
    ("", "a b\n", ""),
    ("| a | b |\n|-|-|\n", "| go | it |\n", ""),
    ("<img ", 'alt="go" ', ">"),
    ("", "[go] ", "\n\n[go]: a"),
]


@pytest.mark.parametrize("text_format", ["text", "html", "xml", "markdown"])
def test_a_reader_is_linear(text_format):
    model = Model(copy, protect=["Go+d"])

    refused = set()

    def translate(source):
        fields = {"glossary": {"red wine": "x", "a a b": "y"}, "translate_attributes": True}
        try:
            model.text(source, format=text_format, **fields)
        except (BadRequestError, TooLargeError) as error:
            refused.add((source[:50], str(error)))

    rng = random.Random(text_format)
    scraps = [part for syntax in SYNTAXES for part in re.split("[⟦⟧]", syntax.example) if part]
    pool = [*scraps, *FILLERS * 10, *"<>&*[]()`#|\\" * 10]
    scrap = partial(rng.choices, pool)
    seeded = [tuple("".join(scrap(k=k)) for k in (1, rng.randrange(1, 4), 1)) for _ in range(25)]
    assert [pump for pump in KNOWN_PUMPS + seeded if not is_linear(translate, pump, 2500)] == []
    # A limit that refuses a text has bounded its cost too, but only these may.
    assert all(re.search("nests more than|too tangled|overlap", why) for _, why in refused)
    assert len(refused) < len(KNOWN_PUMPS) / 2
