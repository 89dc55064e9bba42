"""A translation takes the form of its source."""

import pytest

from tests.support.word_model import Model, Tokenizer, says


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
        ("bold", "pt", "negrito", "negrito"),
        ("Save name(s)", "pt", "Salvar nome (s)", "Salvar nome(s)"),
        ("See item(s) (a)", "pt", "Ver item(s) (a)", "Ver item(s) (a)"),
        ("IFrame", "pt", "O IFrame", "IFrame"),
        ("Zigzag", "pt", "Zigzag (em inglês)", "Zigzag"),
        ("Optional field", "de", "Feld (optional)", "Feld (optional)"),
        ("Video", "pt", "Videochamada", "Videochamada"),
        ("The 2nd floor", "pt", "O 2o andar", "O 2º andar"),
        ("Take seat 2a", "pt", "Pegue o lugar 2a", "Pegue o lugar 2a"),
        ("The 2nd floor", "sv", "Den 2a våningen", "Den 2a våningen"),
    ],
)
def test_the_form_of_a_label(src, target, answer, expected):
    assert Model(says(answer), source_tokenizer=ReadsAll()).text(src, target=target) == expected


def test_a_sign_that_touched_its_number_does_not_touch_another_word():
    model = Model(says("Um acordo de 11 milhões de X1 com ele."))
    assert model.text("A £11million deal with him.") == "Um acordo de 11 milhões de £ com ele."
