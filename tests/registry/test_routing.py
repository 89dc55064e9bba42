import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from translator_server.errors import BadRequestError, UnsupportedLanguageError
from translator_server.messages import Item, Languages
from translator_server.registry.routing import Leg, route, served_pairs

MANY = (*(f"a{letter}" for letter in "abefkmnrsvyz"), "ja", "ko")
MODELS = {
    0: Languages(("en",), ("de", "fr", "pt"), "en", "de"),
    1: Languages(("es",), ("en",), "es", "en"),
    2: Languages(("en",), ("pt-BR", "fr"), "en", "pt-BR"),
    3: Languages(),
    4: Languages(MANY, MANY),
}
SPANISH = "No sé dónde está la estación de trenes."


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
