"""The document pipeline on t5-small."""

import json
from contextlib import closing

import pytest

from benchmarks.quality import bleu, has_same_markup, holds, tagged_terms
from tests.support.stand_in import ROOT
from translator_server import TranslationServer
from translator_server.messages import Item

CASES = json.loads((ROOT / "tests/text/cases.json").read_bytes())["cases"]
DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="module")
def server():
    with closing(TranslationServer()) as server:
        server.start(ROOT / "conf.json")
        yield server


@pytest.fixture(scope="module")
def outputs(server):
    return server.run(CASES)[0]


def lines(name, count):
    if not DATA.is_dir():
        pytest.skip(f"the public test sets are not in {DATA}")
    return (DATA / name).read_text("utf-8").split("\n")[:count]


def translate(server, texts, **fields):
    return [r.translations[0].text for r in server.translate([Item(t, **fields) for t in texts])]


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case["kind"] for case in CASES])
def test_case(outputs, number):
    assert holds(CASES[number], outputs[number]), outputs[number]


def test_an_article_sent_whole_scores_as_its_sentences_do(server):
    sentences, reference = lines("ntrex/news.en", 16), [" ".join(lines("ntrex/news.de", 16))]
    whole = translate(server, [sentences[0] + "\n" + " ".join(sentences[1:])])
    assert bleu(whole, reference) > bleu([" ".join(translate(server, sentences))], reference) - 0.5


def test_tags_land_on_their_terms(server):
    sources = lines("markup/glossary.en", 60)
    outputs = translate(server, sources, format="xml")
    assert all(map(has_same_markup, sources, outputs))
    terms = tagged_terms(outputs, lines("markup/glossary.de", 60))
    assert terms.count(True) >= 0.9 * len(terms) > 30
