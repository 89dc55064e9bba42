"""Plurals whose forms stand between bars, as in Laravel's and vue-i18n's `one file|many files`."""

import re

from translator_server.files.kinds.localisation import plurals
from translator_server.files.kinds.localisation.placeholders import count_in, shows_count
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.passes import Part

# A range's example is the nearest number to this one, which a model does not write as a word.
_EXAMPLE = 13
# Matches the counts of a branch in Laravel or Symfony, such as `{0}`, `[2,*]` or `]1,Inf[`.
_RANGE = re.compile(
    r"\s*(?:\{\s*(?P<exact>\d{1,9})[\d, ]*\}"
    r"|(?P<edge>[\[\]])\s*(?P<low>-?\d{1,9}|\*|-Inf)\s*,\s*(?P<high>\d{1,9}|\*|\+?Inf)\s*[\[\]])\s*"
)
# Matches a sign that a text's bars are no plural's: code, a URL, a merge field or a table.
_OTHER_BARS = re.compile(r"`|://\S*\||\*\||\|\s*\||\n|\A\s*\||\|\s*\Z")


def forms_between_bars(part: Part, text: str) -> list[tuple[str, str, Form | None]]:
    """Split a string at its bars. Return each branch's range, its words and its form.

    With no ranges, Laravel and Symfony expect the target's forms, and vue-i18n the source's.
    """
    branches = text.split("|")
    ranges = [found for branch in branches if (found := _RANGE.match(branch))]
    # Alone among the branches, `{0}` is an argument.
    if len(ranges) == len(branches) > 1:
        return [(found[0], found.string[found.end() :], _form_of(found)) for found in ranges]
    if len(branches) == 1 or _OTHER_BARS.search(text) or not all(map(_is_whole, branches)):
        return []
    if not shows_count(branches[-1]) or len(branches) > 3:
        return [("", branch, None) for branch in branches]
    sources = dict(zip(("zero", "one", "other")[-len(branches) :], branches, strict=True))
    if count_in(branches[-1]) in (":count", "%count%") and len(branches) == 2:
        forms = plurals.indexed_forms(plurals.plural_rule(part), sources)
    else:
        forms = list(plurals.named_forms(part, sources, plurals.AS_IN_ENGLISH).values())
    return [("", sources[form.source], form) for form in forms]


def _is_whole(branch: str) -> bool:
    """A bar inside brackets, as in `{{ name | upper }}`, parts no forms."""
    return all(
        branch.count(left) == branch.count(right) for left, right in ("{}", "[]", "()", "<>")
    )


def _form_of(counts: re.Match[str]) -> Form:
    """Choose a number in a branch's range."""
    if counts["exact"]:
        return Form("other", int(counts["exact"]))
    low = int(counts["low"]) + (counts["edge"] == "]") if counts["low"].isdigit() else 0
    high = int(counts["high"]) if counts["high"].isdigit() else _EXAMPLE
    return Form("other", max(low, min(high, _EXAMPLE)))
