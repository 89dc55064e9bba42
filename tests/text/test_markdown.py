"""The `markdown` format: words are translated, and the page parses as it did."""

import random
import re
from collections import Counter

import pytest
from markdown_it import MarkdownIt

from tests.support.markdown_tree import SHARED_PAGES, shape
from tests.support.word_model import Model, append_o, backwards, copy, says
from tests.text.test_properties import scraps
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.messages import Item


def translated(src, rule=append_o, **fields):
    return Model(rule).text(src, format="markdown", **fields)


@pytest.mark.parametrize(
    "page",
    [
        "# ‹Go› #\n\n‹Go›\n===\n\n    the code\n\n~~~ sh\nthe code\n~~~\n‹Go›",
        "> ‹one›\n> ‹two› `a\n> b`\n>\n> 1. ‹go›\n>\n>        the code",
        "- [x] ‹one›\n\t- ‹two›\r\n\r\n\t\t\tthe code\r\n",
        "| ‹one› | `a\\|b` |\n|---|:-:|\n| ‹one› | ‹one› \\| ‹two› |\n| | ‹go› |",
        '[‹one›](a_b.md "The title") ‹and› ![‹two›](<a b.png>) ‹or› <https://a.org/the>',
        "‹see› [‹one›][the id] ‹and› [‹two›][elsewhere]\n\n[the id]: the/path 'The title'",
        "‹one› \\*‹two›\\* &amp; <kbd>the key</kbd> ‹and› <b>‹go›</b>  \n‹Two›\\\n‹Go›",
        "‹one› ***‹two›*** ‹and› ~~‹go›~~ ‹or› $the = x_1 * y_1$",
        '!!! note "‹Go›"\n\n    ‹one›\n\n    === "‹Tab›"\n\n'
        "        ‹two›\n\n            the code\n\n‹Go›",
        "‹one›\n::: tip ‹Go›\n‹two›\n:::\n\n:::note[‹Go›]{.the-class}\n‹two›\n:::",
        "‹go›[^the]\n\n[^the]: ‹one›\n    ‹two›\n\n    ‹three›\n\n*[HTML]: ‹Go›",
        "import {a,\n  the} from 'the';\n\nexport const the = 1\n\n"
        "<Tabs the={a}>\n\n‹Go›\n\n</Tabs>",
        "‹import› ‹duties› ‹rose›",
        "export const f = () => {\n\n  return the\n}\n\n‹Go›\n\n"
        "{list.map(the => (\n  <b>the</b>\n))}",
        "<Card\n  style={{color: 'the red'}}\n  onClick={() => go({title: 'the'})}\n"
        '  title=\'‹Go›\' id="the"\n>\n\n‹Go›\n\n</Card>\n\n<Tip label="‹Go›">‹two›</Tip>',
        "‹press› <Key on={() => a > 1 && go('the end')}>‹this›</Key> ‹now›",
        "<div onClick={() => go('the end')}>‹one› <b>‹two›</b></div>",
        '<Tabs>\r\n    <Tab value="the">\r\n        ‹one›\r\n        ```\r\n        the code\r\n'
        "        ```\r\n\r\n        - ‹two›\r\n\r\n        ‹Go›\r\n    </Tab>\r\n"
        "</Tabs>\r\n\r\n    the",
        "‹one›\n{% highlight ruby %}\nthe code\n\nthe end\n{% endhighlight %}\n‹Two›",
        '{{< figure src="the.png" caption="‹Go›" >}}',
        "<CodeBlock>\nthe code\n</CodeBlock>\n\n‹Go›",
        "| [[The page\\|‹one›]] | ‹two› |\n|-|-|",
        '<div class="the" markdown>\n‹one›\n<script>the()</script>\n</div>\n\n<!-- the note -->',
        "> [!NOTE]\n> ‹one›\n\n## ‹Go› {#the-id}\n\n[‹go›](a){ .the-button }",
        "---\n# the note\ntitle: ‹Go›\nslug: the\n"
        "description: >-\n  ‹one›\n  ‹two›.\nx:\n  title: the\n---\n‹Go›",
        '\ufeff+++\r\ntitle = "‹Go›"\r\ndraft = false\r\n+++\r\n# ‹Go›\r\n',
        "---\n‹Go› ‹home›\n\n---\n",
        "(the-id)=\n# ‹Go›\n```{note}\n‹one›\n```\n‹Two›\n```{r the}\nthe\n```\n```{r}\nthe\n```",
        "::::{warning} ‹Go› ‹home›\r\n:class: the\r\n‹one›\r\n:::{code-block} sh\r\n"
        ":caption: ‹Go›\r\nthe code\r\n:::\r\n:::{unknown} the\r\n‹two›\r\n:::\r\n::::\r\n‹Go›",
        '````{figure} the.png\n---\nname: the\nalt: "‹Go›"\n---\n‹one›\n```\nthe\n```\n````',
        "- ```{versionadded} the ‹Go›\n  ‹one›\n- ‹two›\n\n> ~~~{tip}\n> ‹one›\n> ~~~\n\n    the",
        "```{toctree}\n:caption: ‹Go›\n\nthe/page\n‹Go› ‹home› <the>\n```\n```{tip}\n```",
        "```{glossary}\nthe term\n  ‹one›\n  \n  ‹two›\n\nthe next\n    ‹Go›\n```\n‹Go›",
        "```{list-table} ‹Go›\n* - ‹one›\n```\n```{csv-table} ‹Go›\n‹one›,1\n```",
        '```{csv-table}\r\n:header: ‹Go›, "‹Tab›"\r\n:widths: auto\r\n\r\n'
        '"‹one›, ‹two›", `the`\r\n , ‹go› **‹home›**\r\nthe_id,""\r\n```',
        "```{proof}\n:label: the\n‹Go› ‹home›,\n‹now›.\n```\n```{eval-rst}\n‹Go› *‹home›*!\n```",
        "```{eval-rst}\n.. automodule:: the\n   :members:\n```\n```{tableofcontents}\n```",
        "% the note\n‹one›\n% the note\n\n- ‹two›\n  % the\n\n```{note}\n%the\n‹Go›\n```",
        "‹about› 5\n% ‹are› `{ref}` ‹here›\n```{r}\nthe\n```",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_marked_words_are_translated_and_nothing_else(page, line_end):
    page = re.sub("\r?\n", line_end, page)
    src = re.sub("[‹›]", "", page)
    result = Model().result(src, format="markdown")
    assert result.translations[0].text == page.replace("‹", "").replace("›", "o")
    assert not result.warnings
    assert translated(src, copy) == src


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("see [the guide]", "[guideo theo][the guide] seeo"),
        ("see [The Guide][]", "[Guideo Theo][The Guide] seeo"),
        ("[![the guide]][the guide]", "[![guideo theo][the guide]][the guide]"),
        ("see [`a.b`]", "[`a.b`] seeo"),
        ("see {ref}`the guide <a>`", "{ref}`guideo theo <a>` seeo"),
        ("see {py:func}`the`", "{py:func}`the` seeo"),
        ("`a {b}`see `c`", "`c` seeo `a {b}`"),
        ("see [no link]", "]linko noo[ seeo"),
        ("[one](a) [two](b)", "[oneo](a) [twoo](b)"),
    ],
)
def test_a_reference_link_keeps_its_label(src, expected):
    definitions = "\n\n[the guide]: a.md\n[`a.b`]: b.md"
    output = translated(src + definitions, backwards)
    assert output.replace(" ", "") == (expected + definitions).replace(" ", "")


@pytest.mark.parametrize(
    "block",
    [
        "```{eval-rst}\n.. note:: Go ``home``.\n```",
        "```{plantuml}\nAnn -> Bob: the end.\n```",
        "```{badge} go home\n```",
        "```{csv-table}\n:delim: ;\none;two\n```",
        '```{csv-table}\none,"two\nsix"\n```',
    ],
)
def test_a_directive_that_may_hold_prose_stays_with_a_warning(block):
    src = f"Go\n\n{block}\nGo"
    result = Model().result(src, format="markdown")
    assert result.translations[0].text == f"Goo\n\n{block}\nGoo"
    (warning,) = result.warnings
    assert (warning.code, src[warning.start : warning.end]) == ("untranslated", block[:-4])


def test_a_tables_options_keep_their_order():
    page = "```{csv-table}\n:header: one\n:caption: Go\n```"
    assert translated(page) == page.replace("Go", "Goo")


def test_a_translated_field_of_a_table_stays_one_field():
    result = translated('```{csv-table}\none, "two"\n```', says("ja, gut"))
    assert result == '```{csv-table}\n"ja, gut", "ja, gut"\n```'


def test_a_heading_that_the_page_links_to_keeps_its_anchor():
    page = "[1](#go-on-1) [2](#own)\n\n# {0}\n\n## {1}{0}\n\n## {2} {{#own}}"
    anchor = '<a id="go-on-1"></a>'
    assert translated(page.format("Go on", "", "Own")) == page.format("Goo ono", anchor, "Owno")


def test_a_label_that_was_wrapped_is_written_on_one_line():
    output = translated("> see [the\n> guide]\n\n[the guide]: a")
    assert output == "> seeo [theo\n> guideo][the guide]\n\n[the guide]: a"


@pytest.mark.parametrize(
    ("src", "answer", "expected"),
    [
        ("On May 3", "3. Mai", "3\\. Mai"),
        ("# On May 3", "3. Mai", "# 3. Mai"),
        ("A star", "*Ein* [Stern]", "\\*Ein\\* \\[Stern\\]"),
        ("| one |\n|-|", "a | b", "| a \\| b |\n|-|"),
        ("one\ntwo\nthree", "eins", "eins"),
        ("---\ntitle: Go\n---", "Los: ja", '---\ntitle: "Los: ja"\n---'),
        (":::{image} a\n:alt: Go\n:::", "Los: ja", ':::{image} a\n:alt: "Los: ja"\n:::'),
        ("---\ntitle: 'Go'\n---", "L'an", "---\ntitle: 'L''an'\n---"),
        ('---\ntitle: "Go"\n---', '"Ja"', '---\ntitle: "\\"Ja\\""\n---'),
    ],
)
def test_the_models_words_cannot_become_syntax(src, answer, expected):
    assert translated(src, says(answer)) == expected


def test_emphasis_gains_the_space_that_it_needs():
    model = Model(lambda tokens: [(0, "▁你"), (1, "好"), (2, "▁你")])
    output = model.text("one _two_ three", format="markdown")
    assert MarkdownIt().render(output).count("<em>") == 1


def shuffler(rng):
    def rule(tokens):
        pairs = [pair for pair in append_o(tokens) if rng.random() < 0.9]
        pairs += [(0, rng.choice(["▁*", "!", "▁1", "▁-", "▁#", "(", "▁_"]))] * rng.randrange(2)
        return rng.sample(pairs, len(pairs))

    return rule


def test_a_page_parses_as_it_did_or_the_result_says_so():
    rng = random.Random(5)
    inline = ["the", "red house", "**big** one", "_old_", "`a b`", "[go on](a.md)", "[ref]", "\n"]
    silent = 0
    for _ in range(300):
        line = "We " + " ".join(rng.choices(inline, k=rng.randrange(1, 8))) + " it."
        line = re.sub(r"(?: \n)+ ", "\n", line)
        start, inner = rng.choice([("", "\n"), ("> ", "\n> "), ("- ", "\n  ")])
        src = start + line.replace("\n", inner) + "\n\n[ref]: b.md\n"
        result = Model(shuffler(rng)).result(src, format="markdown")
        before, after = shape(src), shape(result.translations[0].text)
        assert before.blocks == after.blocks, (src, result.translations[0].text)
        if "placeholder_moved" not in [warning.code for warning in result.warnings]:
            silent += 1
            assert before == after, (src, result.translations[0].text)
    assert silent > 100


def test_a_model_that_copies_changes_nothing():
    rng = random.Random(6)
    signs = ["\n", "\n\n", "> ", "- ", "    ", "\t", "|", "\n|-|-|\n", "!!! a\n", "[a]", "[a]: b\n"]
    signs += ["```{note}", ":::{glossary}\n", "\n```\n", "\n:alt: a", "\n---\n"]
    for _ in range(600):
        src = "".join(rng.choice([scraps(rng)[:20], *signs]) for _ in range(rng.randrange(20)))
        assert translated(src, copy) == src


@pytest.mark.parametrize("name", SHARED_PAGES)
def test_a_real_page_parses_as_it_did(name):
    src = SHARED_PAGES[name]()
    output = translated(src, backwards)
    assert shape(output) == shape(src)
    without_code_and_labels = re.sub(r"```[\s\S]*?```|\]\[.*?\]|\[.*\]: .*", "", output)
    words = Counter(re.findall(r"\b(?:theo|the)\b", without_code_and_labels))
    assert words["theo"] > 5 * words["the"]


def test_a_stream_has_a_piece_for_each_block():
    pieces = Model().pieces(Item("# One\n\nTwo. Three.\n\n```\nx\n```\n", format="markdown"))
    assert [piece.text for piece in pieces] == ["# Oneo", "\n\nTwoo. Threeo.\n\n```\nx\n```\n"]


@pytest.mark.parametrize(
    ("src", "error", "message"),
    [
        (">" * 101 + " go", BadRequestError, "100 levels"),
        ("a" * 1_000_001, TooLargeError, "A line of Markdown"),
        ("> # a\nb\n" * 1000, TooLargeError, "too tangled"),
    ],
    ids=["depth", "line", "steps"],
)
def test_a_page_past_a_limit_is_refused(src, error, message):
    with pytest.raises(error, match=message):
        translated(src)
