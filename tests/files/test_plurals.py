"""The same plural, in each syntax that has one."""

import json
import re

import polib
import pytest
import yaml
from babel import Locale

from tests.support.sample_files import android, stringsdict, text_of, translated, xliff_1
from tests.support.word_model import Model, append_o, copy
from translator_server.files.kinds.localisation.ordinals import EXAMPLES, OTHER_EXAMPLE


def inflects(tokens):
    """Also adds the sentence's number to each word, as a language inflects for it."""
    number = next((token.strip("▁") for token in tokens if token.strip("▁").isdigit()), "")
    letters = "".join("abcdefghij"[int(digit)] for digit in number)
    return [(i, t + letters if t[-1].isalpha() else t) for i, t in append_o(tokens)]


def in_json(text, target, rule=inflects):
    return json.loads(text_of("a.json", json.dumps({"a": text}), Model(rule), target=target))["a"]


# Each has a file with `One file` and its plural, and the count's placeholder.
SYNTAXES = {
    "a.po": ('msgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] ""\n', "%d"),
    "strings.xml": (
        android(
            '<plurals name="a"><item quantity="one">One file</item>'
            '<item quantity="other">%d files</item></plurals>'
        ),
        "%d",
    ),
    "a.arb": ('{"a": "{n, plural, one{One file} other{# files}}"}', "#"),
    "i18next.json": ('{"a_one": "One file", "a_other": "{{count}} files"}', "{{count}}"),
    "a.yml": ("en:\n  a:\n    one: One file\n    other: '%{count} files'\n", "%{count}"),
    "a.stringsdict": (stringsdict(one="One file", other="%d files"), "%d"),
    "laravel.json": ('{"a": "One file|:count files"}', ":count"),
    "gettext.xlf": (
        xliff_1(
            '<group restype="x-gettext-plurals">'
            '<trans-unit id="a[0]"><source>One file</source></trans-unit>'
            '<trans-unit id="a[1]"><source>%d files</source></trans-unit></group>'
        ),
        "%d",
    ),
    "xcode.xlf": (
        xliff_1(
            "".join(
                f'<trans-unit id="a|==|plural.{category}"><source>{text}</source></trans-unit>'
                for category, text in [
                    ("one", "One file"),
                    ("few", "%lld files"),
                    ("other", "%lld files"),
                ]
            )
        ),
        "%lld",
    ),
}


@pytest.mark.parametrize("name", SYNTAXES)
@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("de", ["Oneo fileo", "N filesobd"]),
        # In French, 0 takes the singular too.
        ("fr", ["N fileob", "N filesobd"]),
        ("cs", ["Oneo fileo", "N filesoe", "N filesobd"]),
        ("hr", ["N filesocb", "N filesocc", "N filesobd"]),
    ],
)
def test_every_syntax_gets_the_same_forms(name, target, expected):
    source, count = SYNTAXES[name]
    if name == "xcode.xlf" and len(expected) == 2:
        source = re.sub('<trans-unit id="[^"]*few.*?</trans-unit>', "", source)
    result = text_of(name, source, Model(inflects), target=target).replace(count, "N")
    # i18next also needs a form for millions or fractions.
    result = re.sub('"a_many": ".*?"', "", result)
    assert sorted(re.findall(r"\w+ files?o\w*", result)) == sorted(expected)


@pytest.mark.parametrize(
    ("singular", "plural", "expected"),
    [
        ("Yesterday", "%d days ago", "%d dayso agoo"),
        ("One file...", "%d files...", "%d fileo..."),
        ("Delete box", "Delete %d boxes", "Deleteo %d boxo"),
    ],
)
def test_a_singular_of_another_shape_gives_way_to_the_plural(singular, plural, expected):
    source = f'msgid "{singular}"\nmsgid_plural "{plural}"\nmsgstr[0] ""\n'
    assert polib.pofile(text_of("a.po", source, target="fr"))[0].msgstr_plural[0] == expected


def test_a_form_for_zero_leaves_the_singular_to_one():
    message = "{n, plural, =0{No files} one{One file} other{# files}}"
    assert "one{Oneo fileo}" in in_json(message, "fr")


def test_latvians_zero_is_also_for_ten_and_so_shows_its_count():
    assert "zero{# filesobd}" in in_json("{n, plural, zero{No files} other{# files}}", "lv")


def test_a_number_that_the_model_spells_out_gives_way_to_the_placeholder():
    def spells(tokens):
        return [(i, "▁one" if token == "▁1" else token) for i, token in append_o(tokens)]

    message = "{n, plural, one{In # year} other{In # years}}"
    assert in_json(message, "de", spells) == "{n, plural, one{Ino # yearo} other{Ino # yearso}}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "{0} no cats|[1,4] :count cats|[5,*] more",
            "{0} noo catso|[1,4] :count catsoe|[5,*] moreo",
        ),
        ("{1} a cat|]1,Inf[ %count% cats", "{1} ao cato|]1,Inf[ %count% catsobd"),
        ("no cats | one cat | {n} cats", "noo catso | oneo cato | {n} catsobd"),
        ("see http://a.org/b|cats", "seeo http://a.org/b|cats"),
        ("cat | cats", "cato | catso"),
        ("{0} cats | dogs", "{0} catso | dogso"),
        ("the {{ name | upper }} cat", "theo {{ name | upper }} cato"),
    ],
)
def test_forms_between_bars_keep_their_places_and_ranges(source, expected):
    assert in_json(source, "pl") == expected


@pytest.mark.parametrize(
    ("target", "categories"),
    [("ja", "zero other"), ("pt", "zero one many other"), ("ru", "zero one few many other")],
)
def test_i18next_gets_a_key_for_each_category_that_it_looks_up(target, categories):
    source = {"a_zero": "None", "a_one": "{{count}} day", "a_other": "{{count}} days", "b": "Go"}
    result = text_of("a.json", json.dumps(source, indent=2), target=target)
    assert list(json.loads(result)) == [*(f"a_{each}" for each in categories.split()), "b"]
    assert result == json.dumps(json.loads(result), indent=2)


def test_keys_that_only_look_like_a_plural_keep_their_own_texts():
    source = {
        "step_one": "cat",
        "step_two": "dog",
        "step_other": "fox",
        "reason_other": "{{name}} why",
    }
    result = json.loads(text_of("a.json", json.dumps(source), target="ja"))
    assert result == {key: f"{text}o" for key, text in source.items()}
    assert "reason_one" not in text_of("a.json", json.dumps(source))


@pytest.mark.parametrize(("name", "dump"), [("a.json", json.dumps), ("a.yml", yaml.safe_dump)])
@pytest.mark.parametrize(("target", "categories"), [("ro", "one few other"), ("ja", "other")])
def test_i18nexts_forms_that_stand_apart_are_one_plural(name, dump, target, categories):
    source = {"a_one": "{{count}} day", "a_open": "Go", "a_other": "{{count}} days"}
    keys = re.findall(r"a_(\w+)", text_of(name, dump(source), target=target))
    assert keys == [*categories.split(), "open"]


def test_the_examples_of_ordinals_are_cldrs():
    for languages, examples in EXAMPLES.items():
        for language in languages.split():
            category_of = Locale.parse(language).ordinal_form
            expected = {"other": OTHER_EXAMPLE, **examples}
            assert {category_of(number): number for number in expected.values()} == expected
            assert set(map(category_of, range(1, 200))) == set(expected), language


def test_ordinals_get_the_targets_forms_and_endings():
    def in_french(tokens):
        endings = {"1st": "1er", f"{OTHER_EXAMPLE}th": f"{OTHER_EXAMPLE}e"}
        return copy([f"▁{endings.get(token[1:], token[1:])}" for token in tokens])

    endings = {"one": "st", "two": "nd", "few": "rd", "other": "th"}
    source = {f"a_ordinal_{name}": f"{{{{count}}}}{end} row" for name, end in endings.items()}
    source["b"] = "{n, selectordinal, one{#st row} two{#nd row} few{#rd row} other{#th row}}"
    assert json.loads(text_of("a.json", json.dumps(source), Model(in_french), target="fr")) == {
        "a_ordinal_one": "{{count}}er row",
        "a_ordinal_other": "{{count}}e row",
        "b": "{n, selectordinal, one{#er row} other{#e row}}",
    }


@pytest.mark.parametrize(("target", "codes"), [("de", []), ("ru", ["plurals_guessed"])])
def test_i18nexts_old_keys_are_reported_where_two_forms_are_too_few(target, codes):
    source = json.dumps({"a": "{{count}} day", "a_plural": "{{count}} days"})
    result = translated("a.json", source, target=target)
    assert json.loads(result.data) == {"a": "{{count}} dayo", "a_plural": "{{count}} dayso"}
    assert [warning.code for warning in result.warnings] == codes


def test_a_plural_inside_a_select_is_reported_where_two_forms_are_too_few():
    source = '{"a": "{g, select, other{{n, plural, one{# cat} other{# cats}}}}"}'
    assert [each.code for each in translated("a.arb", source, target="ru").warnings] == [
        "plurals_guessed"
    ]
