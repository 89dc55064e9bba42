"""The document pipeline on t5-small."""

from contextlib import closing

import pytest

from benchmarks.quality import has_same_markup, holds, read_cases, tagged_terms
from tests.support.markdown_tree import SHARED_PAGES, shape
from tests.support.stand_in import ROOT
from translator_server import TranslationServer
from translator_server.messages import Item
from translator_server.registry.items import read_items

CASES = read_cases()
DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="module")
def server():
    with closing(TranslationServer()) as server:
        server.start(ROOT / "conf.json")
        yield server


@pytest.fixture(scope="module")
def results(server):
    return server.translate(read_items(CASES))


def lines(name, count):
    if not DATA.is_dir():
        pytest.skip(f"the public test sets are not in {DATA}")
    return (DATA / name).read_text("utf-8").split("\n")[:count]


def translate(server, texts, **fields):
    return [r.translations[0].text for r in server.translate([Item(t, **fields) for t in texts])]


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case["kind"] for case in CASES])
def test_case(results, number):
    case, result = CASES[number], results[number]
    output = result.translations[0].text
    assert holds(case, output) or (case.get("or_warning") and result.warnings), output


def test_three_in_four_of_the_cases_that_may_warn_are_repaired(results):
    pairs = [pair for pair in zip(CASES, results, strict=True) if pair[0].get("or_warning")]
    repaired = [case for case, result in pairs if holds(case, result.translations[0].text)]
    assert len(repaired) >= 0.75 * len(pairs) > 0


@pytest.mark.parametrize("name", SHARED_PAGES)
def test_a_page_of_markdown_parses_as_it_did(server, name):
    page = SHARED_PAGES[name]()
    [output] = translate(server, [page], format="markdown")
    assert shape(output) == shape(page)
    assert output.count(" die ") > 3


def test_an_article_sent_whole_is_translated_as_its_sentences_are(server):
    sentences = lines("ntrex/news.en", 16)
    # A stop after a single letter is taken for an abbreviation's, and so ends no sentence.
    sentences.remove(next(each for each in sentences if each.endswith("the letter u.")))
    headline, *body = translate(server, sentences)
    whole = translate(server, [sentences[0] + "\n" + " ".join(sentences[1:])])
    assert whole == [headline + "\n" + " ".join(body)]


def test_tags_land_on_their_terms(server):
    sources = lines("markup/glossary.en", 60)
    outputs = translate(server, sources, format="xml")
    assert all(map(has_same_markup, sources, outputs))
    terms = tagged_terms(outputs, lines("markup/glossary.de", 60))
    assert terms.count(True) >= 0.9 * len(terms) > 30
