"""Merges atoms with their neighbours, since a model loses fewer stand-ins when there are few."""

import re
from collections.abc import Iterator
from itertools import groupby

from translator_server.text.bounds import scan
from translator_server.text.prose import ATOM, CLOSE, OPEN, Fold, Prose, Span

# Matches an atom that is all the content of one or more pairs, such as that of "<b>{name}</b>".
_ENCLOSED_ATOM = re.compile(rf"{OPEN}{{1,5}}{ATOM}{CLOSE}{{1,5}}")
# Matches atoms with at most a space between them, such as those of "{first} {last}".
_ATOM_RUN = re.compile(rf"{ATOM}(?: ?{ATOM}){{1,1000}}")
# Matches atoms that touch each other, such as those of "{a}{b}".
_TOUCHING_ATOMS = re.compile(f"{ATOM}+")
# In a longer run of atoms, even those with a hint are merged.
_MAX_SEPARATE_ATOMS = 5


def merge_atoms(prose: Prose) -> Prose:
    if not prose.cells:
        return prose
    prose = prose.folded(_merged_atoms(prose))
    return prose.folded(_enclosed_atoms(prose))


def _merged_atoms(prose: Prose) -> Iterator[Fold]:
    def has_own_hint(group: Span) -> bool:
        start, end = group
        return end - start == 1 and bool(prose.cells[start].hint)

    for run in scan(_ATOM_RUN, prose.text):
        groups = [group.span() for group in _TOUCHING_ATOMS.finditer(prose.text, *run.span())]
        if len(groups) > _MAX_SEPARATE_ATOMS:
            yield Fold(*run.span(), ATOM)
            continue
        # An atom with a hint stays by itself, because the hint tells the model something.
        for stays_alone, neighbours in groupby(groups, has_own_hint):
            if not stays_alone:
                merged = list(neighbours)
                yield Fold(merged[0][0], merged[-1][1], ATOM)


def _enclosed_atoms(prose: Prose) -> Iterator[Fold]:
    """Merge an atom with the pairs that hold nothing else, which then need not be placed."""
    cells = prose.cells
    for found in scan(_ENCLOSED_ATOM, prose.text):
        atom = found.start() + found[0].index(ATOM)
        start, end = atom, atom + 1
        while (
            found.start() < start and end < found.end() and cells[start - 1].pair == cells[end].pair
        ):
            start, end = start - 1, end + 1
        if start < atom:
            yield Fold(start, end, ATOM, hint=cells[atom].hint)
