"""A warning's `start` and `end` lie around its sentence, in the text that the caller sent."""

import pytest

from tests.support.word_model import Model, append_o
from translator_server.messages import Item

FAULTY = "Buy 15 now."
HOOKS = "tests.support.opennmt_hooks"


def loses_numbers(tokens):
    return [(i, token.replace("15", "50")) for i, token in append_o(tokens)]


@pytest.mark.parametrize(
    ("src", "fields", "sentence"),
    [
        (f"Go 🎉. {FAULTY} Buy 15 more.", {}, FAULTY),
        (f"Ask {{name}} for the cart.\r\n- {FAULTY}", {"glossary": {"cart": "Warenkorb"}}, FAULTY),
        (
            "<p>Caf&eacute;.</p>\n <p>Buy <b>15</b>\n  now.</p>",
            {"format": "html"},
            "Buy <b>15</b>\n  now.",
        ),
        (
            "# [Go]\n\n> One.\n> Buy 15\n> [Go].\n\n[go]: a",
            {"format": "markdown"},
            "Buy 15\n> [Go].",
        ),
        (
            f"<html><img alt='Go on'><p>{FAULTY}",
            {"format": "html", "translate_attributes": True},
            FAULTY,
        ),
        (
            f"<html>Go<img alt='Go. {FAULTY}'>",
            {"format": "html", "translate_attributes": True},
            FAULTY,
        ),
        ("Привет, мир", {}, "Привет, мир"),
    ],
)
def test_a_warning_points_to_its_first_sentence(src, fields, sentence):
    [warning] = Model(loses_numbers).result(src, **fields).warnings
    assert src[warning.start : warning.end] == sentence


# The stand-in engine copies its input, so only a sentence of several words gets a warning.
COPIED = "this one is not translated."
DOCUMENT = {"model": "one", "text": "document"}


@pytest.mark.parametrize(
    ("hook", "src", "expected"),
    [
        ("split", f"  Go. Stop.\n{COPIED} Go.", COPIED),
        ("apples_text", f"Two pears.\n{COPIED}", COPIED),
        ("apples_text", "Go.\nthe pears are not translated.", "Go.\nthe pears are not translated."),
    ],
)
def test_offsets_hold_through_hooks(fake_server, hook, src, expected):
    server = fake_server(DOCUMENT | {"preprocess": [f"{HOOKS}.{hook}"]})
    [warning] = server.translate([Item(src)])[0].warnings
    assert src[warning.start : warning.end] == expected


def test_offsets_hold_through_a_pivot(fake_server):
    glossary = {"Hola": "A much longer greeting", "Adios": COPIED[:-1]}
    server = fake_server(
        DOCUMENT | {"source": "es", "target": "en", "glossary": glossary},
        DOCUMENT | {"source": "en", "target": "de"},
    )
    src = "Hola Ana.\nAdios Ana.\nFin."
    [result] = server.translate([Item(src, source="es", target="de")])
    assert result.translations[0].text.startswith("A much longer greeting Ana.\nthis one")
    assert src[result.warnings[0].start : result.warnings[0].end] == "Hola Ana."
    src = "Fin.\n  Adios Ana.\nFin."
    [[warning]] = [r.warnings for r in server.translate([Item(src, source="es", target="de")])]
    assert src[warning.start : warning.end] == "Adios Ana."


def test_the_reply_has_the_offsets(fake_client):
    reply = fake_client(DOCUMENT).post("/translator/translate", json=[{"src": f"Go.\n{COPIED}"}])
    [warning] = reply.json[0][0]["warnings"]
    assert (warning["start"], warning["end"]) == (4, 4 + len(COPIED))
