"""The checks for a changed quantity and for invented or dropped words, and their repairs."""

import pytest

from tests.support.word_model import Model, Tokenizer, says
from translator_server.text.checks.faults import find_faults


def answers(**by_source):
    """Return a model that answers each source with a text, and any other with that of `other`."""

    def rule(tokens):
        source = Tokenizer().decode(tokens)
        return says(by_source.get(source, by_source["other"]))(tokens)

    return Model(rule)


class ReadsAll(Tokenizer):
    def knows(self, character):
        return True


def warnings(src, answer, source, target):
    model = Model(says(answer), source_tokenizer=ReadsAll())
    return model.warnings(src, source=source, target=target)


@pytest.mark.parametrize(
    ("src", "target", "wrong", "right"),
    [
        ("It is 30 miles away.", "de", "Es ist 30 km weit.", "Es ist 30 Meilen weit."),
        ("It is two miles away.", "de", "Es sind zwei Kilometer.", "Es sind zwei Meilen."),
        ("A 5-mile walk.", "de", "Ein Weg von 5 Kilometern.", "Ein 5-Meilen-Weg."),
        ("Go 30 miles (48 km).", "de", "Geh 30 km (48 km).", "Geh 30 Meilen (48 km)."),
        ("It is 30 miles away.", "ru", "Это в 30 километрах.", "Это в 30 милях отсюда."),
        ("It is 30 miles away.", "zh", "距离30公里。", "距离30英里。"),
        ("It is 30 miles away.", "ja", "30キロメートル先です。", "30マイル先です。"),
        ("It is 30 miles away.", "sw", "Ni kilomita 30 mbali.", "Ni maili 30 mbali."),
        ("It is 30 miles away.", "qu", "Chay 30 km karu.", "Chay 30 milla karu."),
        ("Drive at 60 mph.", "fr", "Roulez à 60 km/h.", "Roulez à 60 miles par heure."),
        ("It has 900 sq ft.", "fr", "Il a 900 m².", "Il a 900 pieds carrés."),
        ("It weighs 9 pounds.", "es", "Pesa 9 kilos.", "Pesa 9 libras."),
        ("It is 90°F here.", "es", "Hace 90 °C aquí.", "Hace 90 grados Fahrenheit."),
        ("It costs £25.", "fr", "Ça coûte 25 euros.", "Ça coûte 25 livres."),
        ("It costs £25.", "de", "Es kostet 25.", "Es kostet 25 GBP."),
        ("It costs $25.", "pl", "To kosztuje 25 euro.", "To kosztuje 25 dolarów."),
        ("It costs 25 yen.", "ar", "يكلف 25 دولار.", "يكلف 25 ين."),
        ("We open at 6 am.", "de", "Wir öffnen um 18 Uhr.", "Wir öffnen um 06:00 Uhr."),
        ("We open at 6 am.", "de", "Wir öffnen um 6 Uhr abends.", "Wir öffnen um 6 Uhr."),
        ("We close at 6 p.m.", "fr", "Fermé à 6 h du matin.", "Fermé à 6 h du soir."),
        ("We close at 6:30 PM.", "zh", "6:30关门。", "下午6:30关门。"),
        ("It ends at 12 am.", "de", "Es endet um 12.00 Uhr.", "Es endet um Mitternacht."),
    ],
)
def test_a_changed_quantity_is_noticed_in_any_target(src, target, wrong, right):
    assert warnings(src, wrong, "en", target) == ["unit_changed"]
    assert warnings(src, right, "en", target) == []


@pytest.mark.parametrize(
    ("src", "source", "answer", "codes"),
    [
        ("Es sind 30 Kilometer.", "de", "That is 30 miles.", ["unit_changed"]),
        ("Cuesta 5 euros.", "es", "It costs $5.", ["unit_changed"]),
        ("Wir öffnen um 18:00 Uhr.", "de", "We open at 6 pm.", []),
        ("Wir öffnen um 6 am Montag.", "de", "We open at 6 on Monday evening.", []),
        ("J'ai lu un livre.", "fr", "I have read a book.", []),
    ],
)
def test_a_quantity_is_read_in_the_sources_language(src, source, answer, codes):
    assert warnings(src, answer, source, "en") == codes


@pytest.mark.parametrize(
    ("src", "pair", "right", "wrong"),
    [
        ("In the 19th century.", "en-pt", "No século XIX.", "No século XXI."),
        ("In the 18th century.", "en-fr", "Au XVIIIe siècle.", "Au XVIIe siècle."),
        ("Bail is 350,000.", "en-pt", "A fiança é de 350 mil.", "A fiança é de 350 milhões."),
        ("We are 350,000.", "en-pt", "Somos 350 mil.", "Somos 350 militares."),
        ("We are 1,500,000.", "en-de", "Wir sind 1,5 Millionen.", "Wir sind 15 Millionen."),
        ("We are 350,000.", "en-ja", "私たちは35万人です。", "私たちは35人です。"),
        ("Level 1 title 2", "en-pt", "Título 2 de nível um", "Título de Nível 1"),
        ("It takes 6-7 days.", "en-pt", "Leva de 6 a 7 dias.", "Leva dias."),
        (
            "The visitors from the north won the last game 3–1.",
            "en-pt",
            "Os visitantes do norte venceram o último jogo por 3 a 1.",
            "Os visitantes do norte venceram o último jogo por 3.",
        ),
        ("Rooms 2, 3, 4, 5.", "en-pt", "Salas 2, 3, 4, 5.", "Salas 2, 3, 3, 4, 5."),
        ("Use 1.5 2.5 30 40.", "en-pt", "Usa 1,5 2,5 30 40.", "Usa 1,5 2,5 30 40 e 30."),
        ("Come on May 5 or 20.", "en-ja", "5月5日か20日に来て。", "5月5日に来て。"),
        ("Somos 2,5 mil.", "pt-en", "We are 2,500.", "We are 25,000."),
        ("Go 45 miles (72 kilometers).", "en-pt", "Vá 72 quilômetros.", "Vá 45 quilômetros."),
        ("Go 300 km [190 miles].", "en-pt", "Ande 300 km.", "Ande 190 km."),
        ("Add 45 grams (72 meters).", "en-pt", "Use 45 g (72 m).", "Use 72 metros."),
    ],
)
def test_a_number_may_be_written_another_way(src, pair, right, wrong):
    assert warnings(src, right, *pair.split("-")) == []
    assert warnings(src, wrong, *pair.split("-")) == ["number_changed"]


@pytest.mark.parametrize(
    ("src", "first", "retry", "expected"),
    [
        ("Go 30 miles.", "Geh 30 km.", ("Go 30 Meilen.", "Geh 30 Meilen."), "Geh 30 Meilen."),
        ("Go 1 mile.", "Geh 1 km.", ("Go 1 X1.", "Geh 1 X1."), "Geh 1 Meile."),
        ("Go 30 mph.", "Geh 30 km/h.", ("Go 30 X1.", "Geh 30 X1."), "Geh 30 mph."),
        ("Pay $25.50.", "Zahle 25,50 Euro.", ("Pay X1.", "Zahle X1."), "Zahle $25.50."),
        ("Come at 6 am.", "Komm um 18 Uhr.", ("Come at X1.", "Komm um X1."), "Komm um 6:00."),
        (
            "no parking",
            "Das Hotel ist leider nicht renoviert",
            ("No parking", "Kein Platz"),
            "Kein Platz",
        ),
        ("View {name}", "X1", ("View X1.", "Zeige X1."), "Zeige {name}"),
        ("seldom", "selten selten", ("Seldom", "Selten"), "Selten"),
        ("Hello world", "Nota: Olá mundo", ("Hello world.", "Olá mundo."), "Olá mundo"),
        ("Add file(s)", "Somar arquivos)", ("Add file", "Somar arquivo"), "Somar arquivo(s)"),
        ("Thanks {name}.", "Obrigado.", ("Thanks __1__.", "Grato __1___."), "Grato {name}."),
        (
            "It [the old one] is.",
            "Es ist.",
            ("It (the old one) is.", "Es (das alte) ist."),
            "Es [das alte] ist.",
        ),
    ],
)
def test_a_fault_is_repaired_by_asking_another_way(src, first, retry, expected):
    [seen] = Model().sees(src)
    result = answers(other="", **dict([(seen, first), retry])).result(src)
    assert (result.translations[0].text, result.warnings) == (expected, ())


def test_a_retry_that_supplies_a_unit_of_its_own_is_no_repair():
    model = answers(other="Geh 30 km.", **{"Go 30 X1.": "Geh 30 X1 km."})
    assert (model.text("Go 30 miles."), model.warnings("Go 30 miles.")) == (
        "Geh 30 km.",
        ["unit_changed"],
    )


@pytest.mark.parametrize(
    ("src", "answer", "codes"),
    [
        ("great", "Sehr geehrte Damen und Herren!", ["text_added"]),
        ("great", "这家酒店的位置非常好员工也很友好", ["text_added"]),
        (
            "The door was open all day",
            "Die Tür war den Tag offen. Das Hotel ist sehr gut.",
            ["text_added"],
        ),
        ("Log in", "Loggen Sie sich ein", []),
        ("FAQ", "Häufig gestellte Fragen", []),
        ("Speed limit", "Geschwindigkeitsbegrenzung", []),
        ("你好你好你好", "Hello to you, and hello again", []),
        ("View {name}", "X1", ["truncated"]),
        ("The {name}", "X1", []),
    ],
)
def test_invented_and_dropped_words_are_reported_if_they_stay(src, answer, codes):
    assert Model(says(answer)).warnings(src) == codes


def test_another_invention_is_no_repair():
    first = "The staff were very friendly and helpful."
    model = answers(other="Die Lage des Hotels ist sehr gut.", **{"friendly staff": first})
    assert model.warnings("friendly staff") == ["text_added"]


def test_a_doubled_word_gives_way_to_any_plain_answer():
    model = answers(other="Arrow Arrow", **{'"Seta"': '"Arrow"'})
    assert model.text("Seta") == "Arrow"


@pytest.mark.parametrize("first", ["2.2.1 Batterie", "4.3 Batterie", "- - -"])
def test_a_label_that_gained_a_number_or_lost_its_words_is_asked_again(first):
    model = answers(other="Batterie.", Battery=first)
    assert (model.text("Battery"), model.warnings("Battery")) == ("Batterie", [])


def test_a_label_that_stays_without_words_comes_back_as_it_was():
    model = Model(says("- - -"))
    assert (model.text("Zigzag"), model.warnings("Zigzag")) == ("Zigzag", ["truncated"])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Le 1er mai", "Le 1<sup>er</sup> mai"),
        ("Am 1. Mai", "Am 1<sup></sup>. Mai"),
        ("Am ersten Mai", "Am ersten Mai<sup></sup>"),
    ],
)
def test_only_the_ending_of_an_ordinal_is_raised(answer, expected):
    assert Model(says(answer)).text("On 1<sup>st</sup> May", format="html") == expected


def test_a_bracket_that_the_model_leaves_open_is_doubted():
    assert find_faults("Draw freely", "Desenhe (em") == ["padded"]
    assert find_faults("Draw (freely", "Desenhe (livre") == []
