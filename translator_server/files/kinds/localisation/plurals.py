"""Each language's plural forms, and which of the source's forms each is translated from.

The rules are CLDR's for whole numbers, written as gettext's expressions. Categories that only
fractions or millions have are left out, because most libraries fall back on `other` for them.

A form is translated with a number that takes it, so that the model inflects for that number. Only
a form for 1 comes from the source's singular. If it takes 0 as well, as in French, it has to show
its count: `One file` and `%d files` then give `%d file`.
"""

import gettext
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from translator_server.files.kinds.localisation.placeholders import PLACEHOLDER
from translator_server.files.passes import Part
from translator_server.languages.codes import base_language


class PluralRule(NamedTuple):
    # These are CLDR's names for the forms, in the order of gettext's indices.
    categories: str
    expression: str
    languages: str = ""


class Form(NamedTuple):
    """One of the target's plural forms."""

    # The source's form of this name is translated, as for this number.
    source: str
    number: int
    # The source's singular, if the form needs its words beside the count of the source's `other`.
    singular: str | None = None


CATEGORIES = ("zero", "one", "two", "few", "many", "other")
_FEW = "n%10>=2 && n%10<=4 && (n%100<12 || n%100>14)"
_ONE = "n%10==1 && n%100!=11"
AS_IN_ENGLISH = PluralRule(
    "one other",
    "n != 1",
    "af an ast az bg ca ckb da de dv ee el en eo es et eu fi fo fur fy gl ha haw hu it ka kk kl "
    "ks ku ky lb lg lij ml mn mr nb nd ne nl nn no nr ny om or os pap ps pt-PT rm sc scn sd sn so "
    "sq ss st sv sw ta te tk tn tr ts ug ur uz ve vec xh yi",
)
RULES = (
    AS_IN_ENGLISH,
    PluralRule("other", "0", "bm bo dz id ig ja jv km ko lo ms my sg su th to wo yo yue zh"),
    PluralRule(
        "one other",
        "n > 1",
        "ak am as bho bn fa ff fr gu hi hy kab kn ln mg nso pa pt si tg ti vi wa zu",
    ),
    PluralRule("one other", "n%10!=1 || n%100==11", "is mk"),
    PluralRule("one other", "n%10==4 || n%10==6 || n%10==9", "ceb fil"),
    PluralRule("one two other", "n==1 ? 0 : n==2 ? 1 : 2", "he sat se"),
    PluralRule("one few other", "n==1 ? 0 : n>=2 && n<=4 ? 1 : 2", "cs sk"),
    PluralRule("one few other", "n==1 ? 0 : n==0 || (n%100>0 && n%100<20) ? 1 : 2", "ro"),
    PluralRule("one few other", f"{_ONE} ? 0 : {_FEW} ? 1 : 2", "bs hr sr"),
    PluralRule("one few other", f"{_ONE} ? 0 : n%10>=2 && (n%100<10 || n%100>19) ? 1 : 2", "lt"),
    PluralRule("one few many", f"{_ONE} ? 0 : {_FEW} ? 1 : 2", "be ru uk"),
    PluralRule("one few many", f"n==1 ? 0 : {_FEW} ? 1 : 2", "pl"),
    PluralRule("zero one other", "n%10==0 || (n%100>10 && n%100<20) ? 0 : n%10==1 ? 1 : 2", "lv"),
    PluralRule(
        "one two few other",
        "n%100==1 ? 0 : n%100==2 ? 1 : n%100==3 || n%100==4 ? 2 : 3",
        "dsb hsb sl",
    ),
    PluralRule(
        "one two few other", "n==1 || n==11 ? 0 : n==2 || n==12 ? 1 : n>2 && n<20 ? 2 : 3", "gd"
    ),
    PluralRule(
        "one two few many other",
        "n==1 ? 0 : n==2 ? 1 : n>2 && n<7 ? 2 : n>6 && n<11 ? 3 : 4",
        "ga",
    ),
    PluralRule(
        "one two few many other",
        "n==1 ? 0 : n==2 ? 1 : n==0 || (n%100>2 && n%100<11) ? 2 : n%100>10 && n%100<20 ? 3 : 4",
        "mt",
    ),
    PluralRule(
        "zero one two few many other",
        "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5",
        "ar",
    ),
    PluralRule(
        "zero one two few many other",
        "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n==3 ? 3 : n==6 ? 4 : 5",
        "cy",
    ),
)
_RULE_BY_LANGUAGE = {tag: rule for rule in RULES for tag in rule.languages.split()}
# A form's example is the first of these numbers that takes it. Models may write a number up to
# twelve as a word, so those come last.
_EXAMPLES = (*range(13, 120), *range(12, -1, -1))
# This is the example for a form that no whole number takes, such as Russian's `other`.
_FALLBACK_EXAMPLE = 22
_GUESSED = "The target's plural forms are not known, so it got English's. Check them."

# Matches what may show a count: a placeholder, or one of XLIFF's codes, such as `<x id="1"/>`.
_COUNT_MARK = re.compile(rf"{PLACEHOLDER.pattern}|<(?:x|ph)\b[^<>]*>")
# Matches a word with the tags and placeholders that touch it, such as `<g id="1">%d</g>`.
_WORD = re.compile(r"(?:<[^<>]*>|\{[^{}]*\}|\S)+")
# Matches a word that is no part of a tag or a placeholder, such as `files`.
_LETTERS = re.compile(r"(?<!\S)[^\W\d_]{3,}(?![\w=}])")


def plural_rule(part: Part, own_rules: Iterable[PluralRule] = ()) -> PluralRule:
    """Return the target language's rule, or else English's with a warning.

    A format's `own_rules` go before CLDR's.
    """
    target = part.file.target or ""
    own = (each for each in own_rules if base_language(target) in each.languages.split())
    rule = next(own, _RULE_BY_LANGUAGE.get(target) or _RULE_BY_LANGUAGE.get(base_language(target)))
    if rule is None and _GUESSED not in part.file.warned:
        part.file.warned.add(_GUESSED)
        part.warn("plurals_guessed", _GUESSED)
    return rule or AS_IN_ENGLISH


def warn_if_forms_are_lacking(part: Part, text: str, remedy: str) -> None:
    """Call this for a plural that keeps the source's forms."""
    if len(plural_rule(part).categories.split()) > 2:
        message = f"The target has more plural forms than this string could be given. {remedy}"
        part.warn("plurals_guessed", message, text)


_compiled = lru_cache(maxsize=64)(gettext.c2py)


@lru_cache(maxsize=64)
def form_examples(expression: str, forms: int) -> tuple[int, ...]:
    """Return a number that takes each form: Polish has 1, 22 and 13.

    A bad expression raises a `ValueError` or a `ZeroDivisionError`.
    """
    form_of = _compiled(expression)
    return tuple(
        next((number for number in _EXAMPLES if form_of(number) == form), _FALLBACK_EXAMPLE)
        for form in range(forms)
    )


def indexed_forms(rule: PluralRule, sources: Mapping[str, str]) -> list[Form]:
    """Return the target's forms in gettext's order. `sources` has the source's texts by name."""
    forms = []
    for number in form_examples(rule.expression, len(rule.categories.split())):
        if number != 1 or "one" not in sources:
            forms.append(Form("other", number))
        elif _needs_count(rule, sources):
            forms.append(Form("other", 1, singular=sources["one"]))
        else:
            forms.append(Form("one", 1))
    return forms


def named_forms(
    part: Part, sources: Mapping[str, str], rule: PluralRule | None = None
) -> dict[str, Form]:
    """Return the forms of the target, or of another rule, by CLDR's names, with `other` last.

    The source's forms for one exact number stay: ICU's `=0`, and `zero`, which Apple, Flutter,
    Rails and i18next take for 0 in every language.
    """
    rule = rule or plural_rule(part)
    forms = {name: Form(name, int(name[1:])) for name in sources if name.startswith("=")}
    if "zero" in sources:
        forms["zero"] = Form("zero", 0)
    exact = {form.number for form in forms.values()}
    for category, form in zip(rule.categories.split(), indexed_forms(rule, sources), strict=True):
        if category == "other" or form.number not in exact:
            forms[category] = form
    forms.setdefault("other", Form("other", _FALLBACK_EXAMPLE))
    return forms


def _needs_count(rule: PluralRule, sources: Mapping[str, str]) -> bool:
    """Tell whether the form for 1 also takes 0, while the source's singular hides its count."""
    form_of = _compiled(rule.expression)
    takes_zero = form_of(0) == form_of(1) and not {"zero", "=0"} & sources.keys()
    one, other = (len(_COUNT_MARK.findall(sources[name])) for name in ("one", "other"))
    return takes_zero and one < other


def with_count(spelled: str, counted: str) -> str | None:
    """Give a text the count of a similar one: `a day ago` and `%d days ago` give `%d day ago`.

    Return None unless the count takes the place of one word, before a like word.
    """
    words, others = list(_WORD.finditer(spelled)), _WORD.findall(counted)
    if len(words) != len(others):
        return None
    for word, following, other, other_following in zip(
        words, words[1:], others, others[1:], strict=False
    ):
        if word[0].isalnum() and _COUNT_MARK.search(other):
            result = spelled[: word.start()] + other + spelled[word.end() :]
            is_alike = following[0][:2].lower() == other_following[:2].lower()
            return result if is_alike and _syntax(result) == _syntax(counted) else None
    return None


def in_singular(plural: str, singular: str) -> str:
    """Take the endings from a plural's words: by `Delete file`, `%d files` gives `%d file`."""
    stems = set(_LETTERS.findall(singular))

    def stem(word: re.Match[str]) -> str:
        return next(
            (each for each in (word[0], word[0][:-1], word[0][:-2]) if each in stems), word[0]
        )

    return _LETTERS.sub(stem, plural)


def _syntax(text: str) -> list[str]:
    return re.findall(rf"{PLACEHOLDER.pattern}|<[^<>]*>", text)
