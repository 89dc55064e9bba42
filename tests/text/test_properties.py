"""Properties that hold for any text, whatever the model does to it. The inputs are seeded."""

import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.word_model import Model, append_o, copy

WORDS = ["the", "house", "Door", "is", "NOT OPEN YET", "red,", "old.", "Why?", '"so"', "12", "für"]
SPANS = [
    *(
        "{name}",
        "{{a.b}}",
        "${x}",
        "%1$s",
        "%(n)d",
        "[X12X]",
        "`a b`",
        "🎉",
        "👩🏽‍🚀",
        "Żółć",
        "田中",
    ),
    *("https://example.org/a?b=1", "me@example.org", "→", "snake_case"),
]
SCRAPS = [
    *" \t\n\r<>&;{}%\"'`*#[]()\\/=.!?。\0\u00a0\u00ad\u0301\u2028\ufdd0\ufdd1\ufffd▁⁇İßﬁ²",
    *(
        "\r\n",
        "  ",
        "<b>",
        "</b>",
        "<p>",
        "</p>",
        "<br />",
        "<!--",
        "-->",
        "<![CDATA[",
        "]]>",
        "**",
    ),
    *(
        "&amp;",
        "&nbsp;",
        "&eacute;",
        "&#0;",
        "</s>",
        "<unk>",
        "X1",
        "{n, plural, one {",
        "- ",
        "```",
    ),
    *("<code>", "</code>", "<a href='x'>", "</a>", "<x/>", "<sup>", "</sup>", "](a)", "你好"),
    *("_", "][a]", "]: a.b", "&nbsp", "{{#if}}", "---\n"),
]
TAG = re.compile(r"<[^>]*>")


def mangler(rng):
    """Return a rule that drops, repeats, invents and shuffles tokens."""

    def rule(tokens):
        pairs = [pair for pair in append_o(tokens) for _ in range(rng.choice([0, 1, 1, 1, 2, 7]))]
        pairs += [(0, rng.choice(["<unk>", "▁&", "▁>", "▁X9"]))] * rng.randrange(2)
        if rng.random() < 0.7:
            rng.shuffle(pairs)
        return pairs

    return rule


def scraps(rng):
    pool = [*WORDS, *SPANS, *SCRAPS, *[" "] * 25]
    return "".join(rng.choices(pool, k=rng.randrange(40)))


def markup(rng, ids, depth=0):
    parts = []
    for _ in range(rng.randrange(1, 7)):
        name, kind = rng.choice(["b", "a", "span", "g", "p", "code", "term"]), rng.random()
        if kind < 0.3 and depth < 4:
            parts.append(f'<{name} id="{next(ids)}">{markup(rng, ids, depth + 1)}</{name}>')
        elif kind < 0.4:
            parts.append(rng.choice(["<br/>", "<x/>", "<!-- c -->", "<i></i>", "&amp;", "&lt;"]))
        else:
            parts.append(rng.choice([*WORDS * 4, *SPANS]) + " ")
        parts.append(rng.choice(["", " ", " ", "\n"]))
    return "".join(parts)


@pytest.mark.parametrize("text_format", ["text", "html", "xml"])
def test_a_model_that_copies_changes_nothing(text_format):
    rng = random.Random(1)
    for _ in range(600):
        text, split = scraps(rng), rng.choice(["all", "all", "punctuation", "none"])
        assert Model(copy).text(text, format=text_format, split=split) == text


@pytest.mark.parametrize("aligns", [True, False])
def test_each_protected_span_comes_back_once(aligns):
    rng = random.Random(2)
    for _ in range(400):
        parts = rng.choices([*WORDS * 3, *SPANS, "<br />", "</s>"], k=rng.randrange(1, 40))
        text = " ".join(parts)
        output = Model(mangler(rng), aligns).text(text)
        for span in [*SPANS, "<br />", "</s>"]:
            assert output.count(span) == text.count(span), (text, output)
        assert not re.search("⁇|<unk>|▁|[\ufdd0-\ufdd5\ufffd]", output)


@pytest.mark.parametrize("text_format", ["html", "xml"])
@pytest.mark.parametrize("aligns", [True, False])
def test_markup_stays_well_formed_with_exactly_its_tags(text_format, aligns):
    rng = random.Random(3)
    for _ in range(300):
        text = markup(rng, iter(range(10_000)))
        glossary = rng.choice([{}, {"the house": "Haus", "is the": "ist", "house is": "sei"}])
        output = Model(mangler(rng), aligns).text(text, format=text_format, glossary=glossary)
        assert Counter(TAG.findall(output)) == Counter(TAG.findall(text)), (text, output)
        ElementTree.fromstring(f"<root>{output}</root>")
        for span in SPANS:
            assert output.count(span) == text.count(span), (text, output)


@pytest.mark.parametrize("text_format", ["text", "html", "xml"])
def test_no_marker_or_model_token_reaches_the_user(text_format):
    rng = random.Random(4)
    for _ in range(400):
        text = scraps(rng)
        model = Model(mangler(rng), rng.random() < 0.5)
        result = model.result(
            text, format=text_format, glossary={"house": "Haus"}, opt={"n_best": 2}
        )
        for translation in result.translations:
            for character in "⁇▁\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufffd":
                assert translation.text.count(character) == text.count(character), text
