"""A translation takes the form of its source."""

import pytest

from tests.support.word_model import Model, Tokenizer, says
from translator_server.text.prose import Prose
from translator_server.text.restore.masking import mask


class ReadsAll(Tokenizer):
    def knows(self, character):
        return True


@pytest.mark.parametrize(
    ("src", "target", "answer", "expected"),
    [
        ("Hello", "pt", "Olá,", "Olá"),
        ("Hello", "pt", "Olá!", "Olá"),
        ("Hello", "es", "¡Hola!", "¡Hola!"),
        ("Hello,", "pt", "Olá,", "Olá,"),
        ("Loading…", "pt", "Carregando...", "Carregando…"),
        ("Laser pointer", "pt", "ponteiro laser", "Ponteiro laser"),
        ('"Bold"', "pt", '"negrito"', '"Negrito"'),
        ("Cancel", "tr", "iptal", "İptal"),
        ("CANCEL", "tr", "iptal", "İPTAL"),
        ("Cancel", "ka", "გაუქმება", "გაუქმება"),
        ("New iPhone", "pt", "iPhone novo", "iPhone novo"),
        ("Open max_length", "de", "max_length öffnen", "max_length öffnen"),
        ("{name} files", "pt", "arquivos de X1", "arquivos de {name}"),
        ("Von Braun left.", "de", "von Braun ging.", "von Braun ging."),
        ("Either party may.", "pt", "qualquer parte pode.", "Qualquer parte pode."),
        ("bold", "pt", "negrito", "negrito"),
        ("Save name(s)", "pt", "Salvar nome (s)", "Salvar nome(s)"),
        ("See item(s) (a)", "pt", "Ver item(s) (a)", "Ver item(s) (a)"),
        ("IFrame", "pt", "O IFrame", "IFrame"),
        ("Zigzag", "pt", "Zigzag (em inglês)", "Zigzag"),
        ("Optional field", "de", "Feld (optional)", "Feld (optional)"),
        ("Video", "pt", "Videochamada", "Videochamada"),
        ("The 2nd floor", "pt", "O 2o andar", "O 2º andar"),
        ("Article 28, No 7", "pt", "Artigo 28.o, n.o 7", "Artigo 28.º, n.º 7"),
        ("Take seat 2a", "pt", "Pegue o lugar 2a", "Pegue o lugar 2a"),
        ("The 2nd floor", "sv", "Den 2a våningen", "Den 2a våningen"),
    ],
)
def test_the_form_of_a_label(src, target, answer, expected):
    assert Model(says(answer), source_tokenizer=ReadsAll()).text(src, target=target) == expected


def test_an_angle_quote_with_no_mate_is_layout():
    src = "« Go back\nHome › Shoes\n<a>Shop now »</a>\nSay « yes » now"
    seen = Model(source_tokenizer=ReadsAll()).sees(src)
    assert seen == ["Go back", "Home", "Shoes", "Shop now", "Say « yes » now"]


@pytest.mark.parametrize(("code", "garbled"), [("2(a)(ii)", "2(a) ii)"), ("S/M/L", "S/M")])
def test_a_code_that_the_model_garbles_comes_back_with_a_warning(code, garbled):
    model = Model(says(f"Nimm {garbled} nun."))
    assert code in model.text(f"Take {code} now.")
    assert model.warnings(f"Take {code} now.") == ["placeholder_moved"]


def test_a_sign_that_touched_its_number_does_not_touch_another_word():
    model = Model(says("Um acordo de 11 milhões de X1 com ele."))
    assert model.text("A £11million deal with him.") == "Um acordo de 11 milhões de £ com ele."


@pytest.mark.parametrize(
    ("src", "answer", "expected"),
    [
        ("“No.”", "Nein.", "“Nein.”"),
        ('"No".', "Nein.", '"Nein".'),
        ("“No.”", "„Nein.“", "„Nein.“"),
        ("Use `make`.", "Nimm X1 .", "Nimm `make`."),
        ("<i>Y</i>esterday we left.", "Wir gingen gestern.", "<i>W</i>ir gingen gestern."),
        ("<i><b>“Y</b></i>es.”", "„Ja.“", "<i><b>„J</b></i>a.“"),
        ("“<i>Y</i>es.”", "„Ja.“", "„<i>J</i>a.“"),
        ('<i class="dropcap">I</i> left.', "Ich ging.", '<i class="dropcap">I</i>ch ging.'),
    ],
)
def test_quotes_stops_and_drop_caps_keep_their_form(src, answer, expected):
    assert Model(says(answer)).text(src, format="html") == expected


def test_a_title_with_a_raised_ending_is_spelled_as_models_know_it():
    assert mask(Prose("A Sr.ª Silva e a Drª Lima")).text == "A Sra. Silva e a Dra. Lima"


def test_a_numeral_that_the_model_drops_comes_back_with_a_warning():
    model = Model(says("Das Kapitel ist lang."))
    model.bundle.source_tokenizer.knows = lambda character: True
    assert "Ⅻ" in model.text("Chapter Ⅻ is long.")
    assert model.warnings("Chapter Ⅻ is long.") == ["placeholder_moved"]


def test_a_drop_cap_does_not_overlap_the_small_capitals_after_it():
    result = Model().text("<i>“W</i><b>hen we</b> left.”", format="html")
    assert result == "“<b><i>W</i>heno weo</b> lefto.”"


@pytest.mark.parametrize(
    ("source", "src", "seen"),
    [
        ("en", "MAY I GO", "May I go"),
        ("pl", "KOT I PIES", "Kot i pies"),
        ("it", "Apri i file e NON CHIUDERE", "Apri i file e non chiudere"),
        ("tr", "KIRMIZI BİR KAPI", "Kırmızı bir kapı"),
        ("el", "Η ΟΔΟΣ ΜΑΣ", "Η οδος μας"),
    ],
)
def test_capitals_are_lowered_as_the_source_language_does(source, src, seen):
    assert Model(source_tokenizer=ReadsAll()).sees(src, source=source) == [seen]


@pytest.mark.parametrize(
    ("src", "target", "glossary", "expected"),
    [
        ("Please DELETE THIS file", "tr", {}, "Pleaseo DELETEO THİSO fileo"),
        ("Content", "tr", {"content": "icerik"}, "İcerik"),
        ("See the CONTENT", "tr", {"content": "icerik"}, "Seeo theo İCERİK"),
        ("Content", "ka", {"content": "შინაარსი"}, "შინაარსი"),
    ],
)
def test_capitals_are_written_as_the_target_language_does(src, target, glossary, expected):
    assert Model().text(src, target=target, glossary=glossary) == expected
