import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from translator_server.errors import BadRequestError, DeadlineError, UnsupportedLanguageError
from translator_server.loading.families.table import M2M100_CODES
from translator_server.messages import Item, Languages
from translator_server.registry import routing
from translator_server.registry.pairs import Leg, PairTable

MANY = (*(f"a{letter}" for letter in "abefkmnrsvyz"), "ja", "ko")
MODELS = {
    0: Languages(("en",), ("de", "fr", "pt"), "en", "de"),
    1: Languages(("es",), ("en",), "es", "en"),
    2: Languages(("en",), ("pt-BR", "fr"), "en", "pt-BR"),
    3: Languages(),
    4: Languages(MANY, MANY),
}
SPANISH = "No sé dónde está la estación de trenes."
TRADITIONAL = "這是一個很好的問題，我們應該討論。"


def route(items, models, **options):
    return routing.route(items, models, lambda: PairTable(models), **options)


def served_pairs(models):
    return PairTable(models).served


def one_pair(source, target, **keys):
    return Languages((source,), (target,), source, target, **keys)


def chosen(models, *items):
    return [[leg.model_id for leg in found.legs] for found in route(items, models)]


@pytest.mark.parametrize(
    ("item", "legs"),
    [
        (Item("x"), [(0, "en", "de")]),
        (Item("x", 2), [(2, "en", "pt-BR")]),
        (Item("x", 0, target="pb"), [(0, "en", "pt")]),
        (Item("x", target="pb"), [(2, "en", "pt-BR")]),
        (Item("x", source="EN-GB", target="fra_Latn"), [(0, "en", "fr")]),
        (Item("x", target="en"), [(1, "es", "en")]),
        (Item("x", 3, source="auto", target="for a hook"), [(3, None, None)]),
        (Item("x", source="es", target="de"), [(1, "es", "en"), (0, "en", "de")]),
        (Item(SPANISH, source="auto", target="de"), [(1, "es", "en"), (0, "en", "de")]),
        (Item("123", source="auto", target="de"), [(0, "en", "de")]),
        (Item("これは私の家です。", target="ko"), [(4, "ja", "ko")]),
        (Item("x", source="de-AT", target="DE"), []),
        (Item("Das Haus ist wunderbar.", source="auto", target="de"), []),
    ],
)
def test_routes(item, legs):
    assert route([item], MODELS)[0].legs == tuple(Leg(*leg) for leg in legs)


def test_only_a_detected_source_has_a_confidence():
    given, detected = route([Item("x"), Item(SPANISH, source="auto", target="en")], MODELS)
    assert (given.source, given.confidence) == ("en", None)
    assert detected.source == "es"
    assert detected.confidence > 0.5


def test_an_item_without_an_id_follows_its_target_then_the_first_item():
    items = [Item("x", 2), Item("x"), Item("x", target="fr"), Item("x", target="de")]
    assert [found.legs[0].model_id for found in route(items, MODELS)] == [2, 2, 2, 0]


def test_without_model_0_only_a_lone_model_is_the_default():
    assert route([Item("x", target="hook")], {3: MODELS[3]})[0].legs == (Leg(3, None, None),)
    with pytest.raises(BadRequestError, match="'id' or a 'target'"):
        route([Item("x")], {1: MODELS[1], 2: MODELS[2]})


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (Item("x", target="cy"), "into 'cy'. Supported: en -> de, en -> fr, en -> pt, es -> en"),
        (Item("x", 1, source="es", target="de"), r"Supported: es -> en\.$"),
        (Item(SPANISH, 0, source="auto"), "reads as 'es'"),
        (Item("x", 4), "no default target.* and 2 more"),
    ],
)
def test_an_unsupported_pair_lists_the_supported_ones(item, message):
    with pytest.raises(UnsupportedLanguageError, match=message):
        route([item], MODELS)


def test_a_pair_goes_to_the_model_whose_default_it_is():
    models = {
        n: Languages(("en",), ("de", "fr", "ro"), "en", t) for n, t in enumerate(["de", "fr"])
    }
    for source in (None, "en", "auto"):
        items = [Item("Hello.", source=source, target=target) for target in ("de", "fr", "ro")]
        assert chosen(models, *items) == [[0], [1], [0]]
    assert chosen(models, Item("x", 0), Item("x", target="fr")) == [[0], [1]]


def test_the_catalogue_yields_only_to_a_default_pair_and_assumes_no_source():
    pairs = enumerate(["en de", "en fr", "de en", "es en"], 1)
    models = {n: one_pair(*pair.split(), from_catalogue=True) for n, pair in pairs}
    models[9] = MODELS[0]
    assert chosen(models, Item("Hi.", target="de"), Item("Hi.", target="fr")) == [[9], [2]]
    assert chosen(models, Item(SPANISH, target="en"), Item(SPANISH, target="fr")) == [[4], [4, 2]]
    assert chosen(models, Item(SPANISH, 3)) == [[3]]


def auto(*texts, target="de"):
    return [Item(text, source="auto", target=target) for text in texts]


def test_a_stray_item_comes_back_with_a_warning_unless_all_stray():
    models = {0: MODELS[0]}
    served, stray = route(auto("The house is red.", "Русский"), models)
    assert (len(served.legs), served.warnings) == (1, ())
    assert (stray.legs, stray.source, stray.warnings[0].code) == ((), "ru", "language_uncertain")
    assert (stray.warnings[0].start, stray.warnings[0].end) == (0, 7)
    with pytest.raises(UnsupportedLanguageError, match="reads as 'ru'"):
        route(auto("12:30", "Русский", SPANISH), models)


@pytest.mark.parametrize("text", ["Maximum volume", "Edit", "Via email", "Hello", "Status", "Menu"])
def test_short_english_reads_as_the_english_that_is_served(text):
    assert route(auto(text), {0: MODELS[0]})[0].source == "en"


@pytest.mark.parametrize("text", ["Maximum volume", "Edit", "Hello"])
def test_among_a_hundred_languages_the_common_ones_are_likelier(text):
    others = [one_pair(tag, "en") for tag in [*M2M100_CODES.split(), "la", "an", "ext"]]
    assert route(auto(text), dict(enumerate([MODELS[0], *others])))[0].source == "en"


@pytest.mark.parametrize(
    ("text", "other", "target", "source", "is_doubted"),
    [
        ("Bom dia", "pt", "en", "pt", True),
        ("Por favor", "es", "en", "es", True),
        ("Bitte", "de", "en", "de", True),
        ("Bienvenue", "fr", "en", "fr", True),
        ("Sim", "pt", "en", "en", True),
        ("Bom dia", "pt", "pt", "en", True),
        ("Boa tarde", "pt", "pt", "pt", True),
        ("Boa noite", "pt", "en", "pt", False),
        ("Good morning", "pt", "en", "en", False),
        ("Hello", "pt", "pt", "en", False),
        ("12:30", "pt", "en", "en", False),
    ],
)
def test_a_doubt_is_told_and_goes_against_an_english_target(
    text, other, target, source, is_doubted
):
    models = {0: one_pair("en", other), 1: one_pair(other, "en")}
    (found,) = route(auto(text, target=target), models)
    assert (found.source, bool(found.legs)) == (source, source != target)
    assert [each.code for each in found.warnings] == ["language_uncertain"] * is_doubted


def test_a_doubt_sends_no_text_to_a_chat_model():
    models = {0: one_pair("en", "pt"), 1: one_pair("pt", "en", is_chat=True)}
    (found,) = route(auto("Bom dia", target="en"), models)
    assert (found.legs, found.warnings[0].code) == ((), "language_uncertain")


def test_a_request_helps_to_detect_its_short_items():
    def sources(*texts):
        return [found.source for found in route(auto(*texts), MODELS)]

    assert sources("Hola") == ["en"]
    assert sources("Hola", SPANISH) == ["es", "es"]
    assert sources(SPANISH, SPANISH, "The house is red.") == ["es", "es", "en"]


def test_a_target_that_no_model_has_is_named_as_the_cause():
    for texts in (["Hello"], ["12"], ["Русский"], ["Mae'r tywydd yn braf iawn heddiw.", "Hello"]):
        with pytest.raises(UnsupportedLanguageError, match=r"^No model translates into 'cy'"):
            route(auto(*texts, target="cy"), MODELS)


def test_a_named_model_is_the_cause_where_another_has_the_pair():
    with pytest.raises(UnsupportedLanguageError, match=r"^Model 0 does not translate 'es' into"):
        route([Item("x", 0, source="es", target="en")], MODELS)


def test_traditional_chinese_is_read_by_a_model_of_chinese_as_the_last_resort():
    models = {0: one_pair("zh", "de"), 1: one_pair("en", "de"), 2: one_pair("en", "zh")}
    items = [Item("x", source="zh-TW", target="de"), *auto(TRADITIONAL)]
    assert chosen(models, *items) == [[0], [0]]
    assert chosen(models | {3: one_pair("zh-Hant", "en")}, *items) == [[3, 1], [3, 1]]
    with pytest.raises(UnsupportedLanguageError):
        route([Item("x", source="en", target="zh-TW")], models)


def test_detection_stops_at_the_deadline():
    checks = []

    def check():
        checks.append(None)
        # The first pass over the items, which detects nothing, makes 100 checks.
        if len(checks) > 100:
            raise DeadlineError

    with pytest.raises(DeadlineError):
        route(auto(*["Hello."] * 6400), MODELS, check=check)


def test_an_id_looks_up_no_other_model():
    assert route([Item("x", 0)], {0: MODELS[0], 1: None})[0].target == "de"


def test_served_pairs_include_pivots_and_languages_that_are_only_targets():
    assert served_pairs({model_id: MODELS[model_id] for model_id in range(4)}) == {
        "de": set(),
        "en": {"de", "fr", "pt", "pt-BR"},
        "es": {"en", "de", "fr", "pt", "pt-BR"},
        "fr": set(),
        "pt": set(),
        "pt-BR": set(),
    }


def tags(min_size):
    codes = st.sampled_from(["en", "de", "es", "zh", "zh-Hant"])
    return st.lists(codes, min_size=min_size, max_size=2, unique=True).map(tuple)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Languages, tags(0), tags(1)), min_size=1, max_size=4))
def test_a_pair_is_listed_exactly_if_it_has_a_route(listed):
    def has_route(source, target):
        try:
            return bool(route([Item("x", source=source, target=target)], models)[0].legs)
        except UnsupportedLanguageError:
            return False

    models = dict(enumerate(listed))
    pairs = served_pairs(models)
    for source, targets in pairs.items():
        assert targets == {target for target in pairs if has_route(source, target)}
