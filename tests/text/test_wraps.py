"""Which line ends fall inside a sentence, and which part a heading or a list."""

import pytest

from tests.support.word_model import Model, Tokenizer, backwards, copy

LONG = "The members of the committee have never visited"


class KnowsWords(Tokenizer):
    """Like a real vocabulary, it needs two tokens for a name in lower case or a compound."""

    def encode(self, text):
        return {"london": ["▁lon", "don"], "wellknown": ["▁well", "known"]}.get(
            text
        ) or super().encode(text)


def sees(src, **fields):
    return Model(source_tokenizer=KnowsWords()).sees(src, **fields)


@pytest.mark.parametrize(
    "src",
    [
        "I told him that he\nshould close the door.",
        "I told him that he\r\nshould close the door,",
        "I told him that he\nshould close the door",
        "and then he told me\nthat it was late.",
        "We have\nnever been to\nthe old town.",
        "We have never seen\nLondon in the winter.",
        "She flew from Rome to\nChina last week.",
        "My brother and\nI have sold it",
        f"{LONG}\nLondon in the winter.",
        f"{LONG}\n12 of the towns.",
        f'{LONG}\n"the town" of his.',
        f"{LONG}\n(as far as we know) the town.",
    ],
)
def test_lines_of_one_sentence_are_joined(src):
    assert sees(src) == [" ".join(src.split())]
    assert Model(backwards, source_tokenizer=KnowsWords()).text(src).count("\n") == src.count("\n")


@pytest.mark.parametrize(
    "src",
    [
        "apples\npears\nbread and milk.",
        "Shopping list\nred apples\ngreen pears.",
        "turn it on\nturn it off\nsign them in",
        "Open the file\nClose the window\nDelete the folder.",
        "Dear John,\nThank you for it.",
        "What we stand for\nWe believe in it.",
        "Quarterly report\nLondon had a good year.",
        "Storm leaves thousands without power in the north\nLondon was spared.",
        "The Members Of The Committee Have Never Been Here\nLondon was cold.",
        f"{LONG}\nUsers can now export files.",
        "Name: John Smith\ncity: it is Paris.",
        "It was late.\nthen he left.",
    ],
)
def test_lists_and_headings_stay_apart(src):
    assert sees(src) == src.split("\n")


def test_other_languages_go_by_the_layout():
    german = "Die Mitglieder des Ausschusses waren noch nie in\nLondon zu Besuch."
    assert len(sees(german, source="de")) == 1
    assert len(sees("Der Bericht\nLondon war kalt.", source="de")) == 2
    assert len(sees("你好" * 12 + "\n你好。", source="zh")) == 1


@pytest.mark.parametrize(
    ("src", "seen", "expected"),
    [
        ("the new re-\nport is here", "the new report is here", "theo newo reporto\niso hereo"),
        ("the govern\u00ad\r\nment is", "the government is", "theo governmento\r\niso"),
        ("a well-\nknown man", "a well-known man", "ao wello-knowno\nmano"),
        ("the Anglo-\nSaxon king", "the Anglo-Saxon king", "theo Angloo-Saxono\nkingo"),
        ("the pre-\nand post-war", "the pre- and post-war", "theo preo-\nando posto-waro"),
        (
            "> > we have not\n> > read it.",
            "we have not read it.",
            "> > weo haveo noto\n> > reado ito.",
        ),
    ],
)
def test_hyphens_and_quotes_go_with_the_line_end(src, seen, expected):
    assert sees(src) == [seen]
    assert Model(source_tokenizer=KnowsWords()).text(src) == expected
    assert Model(copy).text(src) == src


def test_a_line_end_stays_outside_the_edge_of_a_tag():
    def merges(tokens):
        return [(0, "▁eins"), (1, "▁zweidrei"), (3, "▁vier")]

    output = Model(merges).text("one <b>two\nthree</b> four", format="xml", split="punctuation")
    assert output in ("eins <b>zweidrei</b>\nvier", "eins\n<b>zweidrei</b> vier")


def test_a_reply_is_not_joined_to_its_quotation():
    assert sees(f"> {LONG}\nthe town is nice.") == [LONG, "the town is nice."]


def test_a_term_is_found_across_a_hyphen():
    assert Model().text("the re-\nport is", glossary={"report": "Bericht"}) == "theo Bericht\niso"
