"""What a release holds. A count or a sum is stored as it was drawn, so it can be below zero; only displays clamp."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ehr.spreadsheets import csv_lines

Number = int | float  # a count stays whole when it is read back
Value = str | Number | None


class Cell(Struct, frozen=True, omit_defaults=True):
    """`low` and `high` are a 95% interval. A rank, the value of `top`, has none."""

    key: dict[str, str]
    value: Number
    low: Number | None
    high: Number | None
    noise_low: Number | None = None  # the interval for the noise alone, where the other covers sampling too
    noise_high: Number | None = None
    n: int | None = None  # the noisy number of rows behind the value; on a survival curve, of those still at risk


class ExtractedColumn(Struct, frozen=True, omit_defaults=True):
    """How one column of an extract was randomised, and what its rows say once that is undone."""

    name: str
    truthful: float  # the chance that a category, a flag of a list, or the absence of a number was kept
    missing: float  # the share of rows that have no value or are padding
    centre: float | None = None  # what a missing number stands at, if its absence was not kept
    scale: float | None = None  # of the Laplace noise on a number
    estimates: Sequence[Cell] = ()  # a number's mean, or the share of each category, among rows that have a value


class Answer(Struct, frozen=True):
    cells: Sequence[Cell] = ()
    rows: Sequence[dict[str, Value]] = ()  # of an extract
    columns: Sequence[ExtractedColumn] = ()  # likewise
    covers_sampling: bool = False  # whether `low` and `high` do, beside the noise

    def csv(self) -> str:
        if self.rows:
            return "".join(csv_lines([list(self.rows[0]), *(row.values() for row in self.rows)]))
        first = self.cells[0]
        extra = [name for name in ("noise_low", "noise_high", "n") if getattr(first, name) is not None]
        figures = ["value", "low", "high", *extra]
        rows = ([*cell.key.values(), *(getattr(cell, name) for name in figures)] for cell in self.cells)
        return "".join(csv_lines([[*_apart_from(figures, first.key), *figures], *rows]))

    def debiased_csv(self) -> str:
        """Returns the estimates of an extract's columns, with the noise undone."""
        of_cell, of_column = ("value", "low", "high"), ("missing", "truthful", "centre", "scale")
        rows = (
            [one.name, cell.key.get(one.name), *(getattr(cell, name) for name in of_cell)]
            + [getattr(one, name) for name in of_column]
            for one in self.columns
            for cell in one.estimates
        )
        return "".join(csv_lines([["column", "category", *of_cell, *of_column], *rows]))


def _apart_from(figures: list[str], names: Iterable[str]) -> list[str]:
    """No column's name has an equals sign, so one that is marked with it can't be taken for any other."""
    return [f"group={name}" if name.casefold() in figures else name for name in names]


def decimals(error: float) -> int:
    """The decimal places that give an error two significant digits. More would be noise."""
    return min(15, 1 - math.floor(math.log10(error))) if error > 0 else 6


def rounded_cell(key: dict[str, str], error: float, value: float, *ends: float, n: float | None = None) -> Cell:
    """`ends` are the interval, and then that of the noise if there is one. They are rounded outwards."""
    places = decimals(error)

    def tidy(number: float) -> Number:
        return round(number, places) + 0.0 if places > 0 else round(round(number, places))

    outward = [(math.floor, math.ceil)[index % 2](round(end * 10**places, 6)) for index, end in enumerate(ends)]
    low, high, *noise = (tidy(steps / 10**places) for steps in outward)
    noise_low, noise_high = noise or (None, None)
    return Cell(key, tidy(value), low, high, noise_low, noise_high, None if n is None else max(0, round(n)))
