"""Notices a number, a unit, a currency or a time of day that has changed in translation.

Models learn from text in which translators converted such things, and so write "30 km" for
"30 miles". `numbers`, `units` and `clock` each find one kind of change, and the last two can
protect their span for another attempt. `names` has the words of each language.
"""

import re
from operator import attrgetter

from translator_server.messages import WarningCode
from translator_server.text.checks.quantities import clock, units
from translator_server.text.checks.quantities.names import names_of
from translator_server.text.checks.quantities.numbers import lost_numbers, repeated_numbers
from translator_server.text.prose import Fold, Prose

# Matches a digit of any script, such as `5`.
_DIGIT = re.compile(r"\d")


class Quantities:
    """The checks for one pair of languages."""

    __slots__ = ("_source_names", "_target_names")

    def __init__(self, source_language: str, target_language: str) -> None:
        self._source_names = names_of(source_language)
        self._target_names = names_of(target_language)

    def find_faults(self, source: str, output: str) -> list[WarningCode]:
        names = self._source_names, self._target_names
        has_digit = _DIGIT.search(source) is not None
        faults: list[WarningCode] = []
        may_have_unit = units.may_have_unit(source, self._source_names, has_digit)
        if may_have_unit and units.find_changes(source, output, *names):
            faults.append("unit_changed")
        if has_digit:
            faults += ("number_changed" for _ in repeated_numbers(source, output))
            if clock.has_changed_time(source, output, *names):
                faults.append("unit_changed")
            if may_have_unit:
                source = units.without_conversions(source, output, *names)
            faults += ("number_changed" for _ in lost_numbers(source, output, *names))
        return faults

    def protect(self, sentence: Prose, source: str, output: str) -> Prose:
        """Fold into atoms what changed between the `source` that the model saw and its output."""
        names = self._source_names, self._target_names
        changes = units.find_changes(source, output, *names)
        folds = list(units.protecting_folds(sentence.text, changes, *names))
        if clock.has_changed_time(source, output, *names):
            folds += clock.protecting_folds(sentence.text, self._source_names)
        apart: list[Fold] = []
        for fold in sorted(folds, key=attrgetter("start")):
            if not apart or apart[-1].end <= fold.start:
                apart.append(fold)
        return sentence.folded(apart)

    def has_invented_unit(self, source: str, output: str) -> bool:
        """A model that is not shown a unit may supply one, as in "30 X1 km"."""
        given = max(units.count_units(source, n) for n in (self._source_names, self._target_names))
        return units.count_units(output, self._target_names) > given
