"""Each language's forms of ordinal numbers, such as English's `1st` and `2nd`, by CLDR."""

from collections.abc import Mapping

from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.passes import Part
from translator_server.languages.codes import base_language

# These languages have more forms than `other`. Each form has a number that takes it.
EXAMPLES = {
    "en bg": {"one": 21, "two": 22, "few": 23},
    "fil fr ga hu hy lo ms ne ro vi": {"one": 1},
    "es sv": {"one": 21},
    "af be uk": {"few": 3},
    "tk": {"few": 16},
    "it lij sc scn vec": {"many": 80},
    "kk": {"many": 16},
    "ka sq": {"one": 1, "many": 4},
    "mk": {"one": 21, "two": 22, "many": 27},
    "ca mr": {"one": 1, "two": 2, "few": 4},
    "gd": {"one": 11, "two": 12, "few": 13},
    "az": {"one": 15, "few": 13, "many": 16, "other": 19},
    "as bn gu hi or": {"one": 1, "two": 2, "few": 4, "many": 6},
    "cy": {"zero": 9, "one": 1, "two": 2, "few": 4, "many": 6},
}
# This number takes `other` wherever the table names none.
OTHER_EXAMPLE = 35


def ordinal_forms(part: Part, sources: Mapping[str, str]) -> dict[str, Form]:
    """Return the target's forms by name. Each comes from the form that English has for it."""
    language = base_language(part.file.target or "")
    examples = next((EXAMPLES[each] for each in EXAMPLES if language in each.split()), {})
    forms = {name: Form(name, int(name[1:])) for name in sources if name.startswith("=")}
    for name, number in (examples | {"other": examples.get("other", OTHER_EXAMPLE)}).items():
        english = None if 10 < number < 20 else {1: "one", 2: "two", 3: "few"}.get(number % 10)
        forms[name] = Form(english if english and english in sources else "other", number)
    return forms
