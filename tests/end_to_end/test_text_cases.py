"""The document pipeline on t5-small, and on Firefox's models for Portuguese."""

import json
import re
from contextlib import closing

import pytest

from benchmarks.quality import has_same_markup, holds, read_cases, tagged_terms, without_german
from benchmarks.real_firefox import PAIRS, model_folder
from tests.support.markdown_tree import SHARED_PAGES, shape
from tests.support.stand_in import ROOT
from translator_server import TranslationServer
from translator_server.messages import Item
from translator_server.registry.items import read_items
from translator_server.web.app import create_app
from translator_server.web.context import service

CASES = read_cases()
DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="module")
def server():
    with closing(TranslationServer()) as server:
        server.start(ROOT / "conf.json")
        yield server


@pytest.fixture(scope="module")
def results(server):
    return server.translate(read_items(CASES, server.finder()))


@pytest.fixture(scope="module")
def firefox_app(tmp_path_factory):
    config = tmp_path_factory.mktemp("firefox") / "conf.json"
    models = [{"id": i, "model": str(model_folder(pair))} for i, pair in enumerate(PAIRS)]
    config.write_text(json.dumps({"models": models}))
    app = create_app(config)
    with closing(service(app).server):
        yield app


@pytest.fixture(scope="module")
def firefox(firefox_app):
    return service(firefox_app).server


@pytest.fixture(scope="module")
def round_trips(firefox):
    """Each case in English, in Portuguese and in English again."""
    texts = [[case["src"] for case in CASES]]
    for source, target in (("en", "pt"), ("pt", "en")):
        pair = {"source": source, "target": target}
        cases = [case | pair | {"src": src} for case, src in zip(CASES, texts[-1], strict=True)]
        texts.append(
            [
                each.translations[0].text
                for each in firefox.translate(read_items(cases, firefox.finder()))
            ]
        )
    return list(zip(*texts, strict=True))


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


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case["kind"] for case in CASES])
def test_case_through_portuguese_and_back(round_trips, number):
    case = without_german(CASES[number])
    english, portuguese, back = round_trips[number]
    assert holds(case, portuguese), portuguese
    assert holds(case, back), back
    if "match" in CASES[number]:
        assert english != portuguese != back


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("Hello", "Olá"),
        ("Hello world", "Olá, mundo"),
        ("Laser pointer", "Ponteiro laser"),
        ("IFrame", "IFrame"),
        ("Save name(s)", r"Salvar (o )?nome\(s\)"),
        ("Save name(s) and exit", r"Salvar (o )?nome\(s\) e \w+"),
        ("Freedraw", "Freedraw"),
        ("Hello ((name))", r"Olá,? \(\(name\)\)"),
        ("He came in 1st place.", ".* 1º lugar."),
        ("It was built in the 19th century.", ".* século (XIX|19)."),
        ("His bond has been set at $350,000.", ".*350.*"),
        ("A good trans&shy;la&shy;tion helps.", "Uma boa tradução ajuda."),
        ("The ２０２４ model is a <b>red</b> car", ".* carro <b>vermelho</b>"),
    ],
)
def test_english_to_portuguese(firefox, src, expected):
    [result] = firefox.translate([Item(src, source="en", target="pt", format="html")])
    assert re.fullmatch(expected, result.translations[0].text)
    assert not result.warnings


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("Ele chegou em 1º lugar", ".* 1st place"),
        ("a 2ª edição", "(?i)the 2nd edition"),
        ("Ele leu a 2.ª edição.", "(?i).* 2nd edition."),
        ("nº 5", r"No\.? 5"),
        ("Faz 25º C hoje.", r".* 25( degrees|º) ?C\w* today."),
        ("Às vezes chove.", "Sometimes it rains."),
        ("Ele mora na Índia com a Ângela.", "He lives in India with Ângela."),
        ("ATENÇÃO: NÃO ABRA A PORTA", "ATTENTION: DO NOT OPEN THE DOOR"),
    ],
)
def test_portuguese_to_english(firefox, src, expected):
    [result] = firefox.translate([Item(src, source="pt", target="en")])
    assert re.fullmatch(expected, result.translations[0].text)
    assert not result.warnings


def test_alternatives_do_not_change_the_translation(firefox_app):
    client = firefox_app.test_client()
    body = {"q": ["Error", "Save", "The house is big."], "source": "en", "target": "pt"}
    plain = client.post("/translate", json=body).json
    wide = client.post("/translate", json=body | {"alternatives": 3}).json
    assert wide["translatedText"] == plain["translatedText"]
    for text, others in zip(wide["translatedText"], wide["alternatives"], strict=True):
        assert 0 < len(others) <= 3
        assert text not in others


@pytest.mark.parametrize(
    ("src", "pattern"),
    [
        ("Save as...", r"(Salvar|Guardar) como\.\.\."),
        ("Open file…", r"Abrir (o )?(arquivo|ficheiro)…"),
        ("and", "[eE]"),
        ("I accept the <b>privacy policy</b> of this site.", ".*<b>política de privacidade</b>.*"),
    ],
)
def test_labels_and_phrases_in_portuguese(firefox, src, pattern):
    [output] = translate(firefox, [src], source="en", target="pt")
    assert re.fullmatch(pattern, output), output
