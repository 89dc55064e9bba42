import pytest

from translator_server.languages.codes import best_match, language_name, normalise
from translator_server.languages.detection import detect


@pytest.mark.parametrize(
    ("tag", "codes"),
    [
        ("de", "de DE de-DE de_DE deu ger deu_Latn"),
        ("de-AT", "de_AT de-at"),
        ("en", "en_XX eng_Latn"),
        ("en-US", "EN-US"),
        ("pt-BR", "pb pt_br"),
        ("zh", "ZH-HANS zho_Hans zh_CN cmn"),
        ("zh-Hant", "zt zh-TW cmn_Hant zho_Hant"),
        ("sr-Latn", "srp_Latn sh"),
        ("ar", "arb_Arab ar_AR"),
        ("ko", "kor_Hang ko_KR"),
        ("fa-AF", "prs_Arab prs"),
        ("tw", "twi_Latn"),
        ("ak", "aka_Latn"),
        ("he", "iw heb_Hebr"),
        ("what?!", "What?!"),
    ],
)
def test_spellings_of_one_language_give_one_tag(tag, codes):
    assert {normalise(code) for code in [tag, *codes.split()]} == {tag}


@pytest.mark.slow
def test_nllb_codes_stay_distinct():
    nllb = pytest.importorskip("transformers.models.nllb.tokenization_nllb")
    codes = nllb.FAIRSEQ_LANGUAGE_CODES
    tags = [normalise(code) for code in codes]
    assert [best_match(code, tags) for code in codes] == tags
    assert len(set(tags)) == len(codes)


@pytest.mark.parametrize(
    ("code", "offered", "expected"),
    [
        ("de_AT", "fr de", "de"),
        ("pt-BR", "pt pt-PT pt-BR", "pt-BR"),
        ("pt-AO", "pt-BR pt", "pt"),
        ("pt", "pt-BR", "pt-BR"),
        ("zh-HK", "zh zh-Hant", "zh-Hant"),
        ("no", "nn nb", "nb"),
        ("zh-Hant", "zh", None),
        ("zh", "zh-Hant", None),
        ("sr-Latn", "sr", None),
        ("cy", "en", None),
        ("", "en", None),
    ],
)
def test_the_most_specific_match_wins_and_none_crosses_scripts(code, offered, expected):
    assert best_match(code, offered.split()) == expected


def test_names():
    names = [language_name(tag) for tag in ("de", "el", "pb", "sr-Latn", "zt", "x1")]
    assert names == [
        "German",
        "Greek",
        "Portuguese (Brazil)",
        "Serbian (Latin)",
        "Chinese (Traditional)",
        "x1",
    ]


@pytest.mark.parametrize(
    ("text", "candidates", "expected"),
    [
        ("Hello world", "en", "en"),
        ("test", "en", "en"),
        ("Egun on", "en eu", "eu"),
        pytest.param("Hello &#" + "9" * 4301 + ";", "en", "en", id="an endless reference"),
        ("Guten Morgen", "en de", "de"),
        ("Det är en fin dag idag.", "en de", "sv"),
        ("Das Haus ist wunderbar.", "en", "de"),
        ("Привет, как твои дела?", "en", "ru"),
        (
            '<a class="the red one" href="https://the.org">Das ist schön</a> {the_name}',
            "en de",
            "de",
        ),
        ("這是一個很好的問題，我們應該討論。", "zh zh-Hant", "zh-Hant"),
        ("这是一个很好的问题，我们应该讨论。", "zh zh-Hant", "zh"),
        ("你好", "en zh", "zh"),
        ("Eu não sei onde fica a estação.", "en pt-BR", "pt-BR"),
    ],
)
def test_detection(text, candidates, expected):
    found = detect(text, candidates.split())
    assert found[0][0] == expected
    assert 0 < found[0][1] <= 1


def test_text_with_no_words_has_no_confidence():
    assert detect("<p>12 {name}</p>", ["fr", "en"]) == [("fr", 0.0)]
