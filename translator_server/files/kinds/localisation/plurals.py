"""Each language's plural forms, for gettext, Android and ICU.

The rules are CLDR's for whole numbers, written as gettext's expressions. Categories that only
fractions or millions have are left out, because Android and ICU fall back on `other` for them.
"""

import gettext
from functools import lru_cache
from typing import NamedTuple

from translator_server.files.passes import Part
from translator_server.languages.codes import base_language


class PluralRule(NamedTuple):
    # These are CLDR's names for the forms, in the order of gettext's indices.
    categories: str
    expression: str
    languages: str


_FEW = "n%10>=2 && n%10<=4 && (n%100<12 || n%100>14)"
_ONE = "n%10==1 && n%100!=11"
_AS_IN_ENGLISH = PluralRule(
    "one other",
    "n != 1",
    "af an ast az bg ca ckb da de dv ee el en eo es et eu fi fo fur fy gl ha haw hu it ka kk kl "
    "ks ku ky lb lg lij ml mn mr nb nd ne nl nn no nr ny om or os pap ps pt-PT rm sc scn sd sn so "
    "sq ss st sv sw ta te tk tn tr ts ug ur uz ve vec xh yi",
)
RULES = (
    _AS_IN_ENGLISH,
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


def plural_rule(part: Part) -> PluralRule:
    """Return the target language's rule, or else English's with a warning."""
    target = part.file.target or ""
    rule = _RULE_BY_LANGUAGE.get(target) or _RULE_BY_LANGUAGE.get(base_language(target))
    if rule is None and not part.file.has_guessed_plurals:
        part.file.has_guessed_plurals = True
        message = "The target's plural forms are not known, so it got English's. Check them."
        part.warn("plurals_guessed", message)
    return rule or _AS_IN_ENGLISH


@lru_cache(maxsize=64)
def form_examples(expression: str, forms: int) -> tuple[int, ...]:
    """Return a number that takes each form: Polish has 1, 22 and 13.

    A bad expression raises a `ValueError` or a `ZeroDivisionError`.
    """
    form_of = gettext.c2py(expression)
    return tuple(
        next((number for number in _EXAMPLES if form_of(number) == form), _FALLBACK_EXAMPLE)
        for form in range(forms)
    )


def rule_examples(rule: PluralRule) -> tuple[int, ...]:
    return form_examples(rule.expression, len(rule.categories.split()))


def category_examples(rule: PluralRule) -> dict[str, int]:
    """Return a number that takes each of CLDR's categories. The last is always `other`."""
    examples = dict(zip(rule.categories.split(), rule_examples(rule), strict=True))
    examples.setdefault("other", _FALLBACK_EXAMPLE)
    return examples
