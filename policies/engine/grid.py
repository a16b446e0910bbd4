"""Many classes of record side by side, so that one pass over a consent decides all of them.

A grid has a row for each set of selectors that a record can match, and a column for each label. A set of its cells is
an int with a bit for each cell, so `&`, `|` and `~` are intersection, union and complement.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from policies.engine.terms import LABELS

Cells = int

_WIDTH = len(LABELS)
_BIT = {label: 1 << column for column, label in enumerate(LABELS)}
EVERY_LABEL = (1 << _WIDTH) - 1


def mask(labels: Iterable[str]) -> int:
    """These labels, as the cells of one row."""
    return sum({_BIT[label] for label in labels})


def union(sets: Iterable[Cells]) -> Cells:
    return reduce(or_, sets, 0)


class Grid:
    def __init__(self, rows: Sequence[frozenset[str]]) -> None:
        self.all: Cells = (1 << len(rows) * _WIDTH) - 1
        self._first_column = self.all // EVERY_LABEL
        self._matching: dict[str, Cells] = defaultdict(int)
        for number, selectors in enumerate(rows):
            for selector in selectors:
                self._matching[selector] |= EVERY_LABEL << number * _WIDTH

    def matching(self, selector: str) -> Cells:
        """The rows of the records that match this selector."""
        return self._matching.get(selector, 0)

    def labelled(self, labels: int) -> Cells:
        """The columns of the labels in this mask."""
        return labels * self._first_column

    def rows_with(self, cells: Cells, labels: Iterable[str] = LABELS) -> Cells:
        """The whole of each row that has one of `cells` under one of these labels."""
        return (union(cells >> LABELS.index(label) for label in labels) & self._first_column) * EVERY_LABEL

    @staticmethod
    def row(cells: Cells, number: int) -> int:
        """The mask of the labels that `cells` has in this row."""
        return cells >> number * _WIDTH & EVERY_LABEL
