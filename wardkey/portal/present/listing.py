"""Tables of records, and the paging that keeps a long chart quick."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from django.core.paginator import Page, Paginator

from ehr.fhir.codec import Resource
from wardkey.portal.present.chart import Chart, ListItem, RecordLine

T = TypeVar("T")
ROWS_PER_PAGE = 50


@dataclass(frozen=True, slots=True)
class Query:
    """A section's query string. An unknown value falls back on the default."""

    page: str = "1"
    show: str = ""
    test: str = ""

    @classmethod
    def of(cls, parameters: Mapping[str, object]) -> "Query":
        return cls(*(str(parameters.get(name, "")) for name in ("page", "show", "test")))


@dataclass(frozen=True, slots=True)
class TableRow:
    entry: RecordLine
    date: str
    cells: tuple[tuple[str, str], ...]  # each with its column's name, which a phone shows beside it


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    subject: str
    date: str
    columns: tuple[str, ...]
    rows: tuple[TableRow, ...]

    @property
    def has_status(self) -> bool:
        return any(row.entry.badges for row in self.rows)


@dataclass(frozen=True, slots=True)
class Layout:
    """How one kind of record is tabulated: the headings of its name and its date, and its other columns."""

    subject: str
    date: str
    columns: Mapping[str, Callable[[Chart, Resource], str]]
    timed: bool = False  # whether the time of day is shown with the date

    def table(self, chart: Chart, title: str, resources: Sequence[Resource]) -> Table:
        """A column that is empty in every row is left out."""
        filled = {name: [cell(chart, resource) for resource in resources] for name, cell in self.columns.items()}
        kept = {name: cells for name, cells in filled.items() if any(cells)}
        rows = (
            TableRow(
                entry,
                entry.when.full if self.timed else entry.when.day,
                tuple((name, cells[index]) for name, cells in kept.items()),
            )
            for index, entry in enumerate(map(chart.entry, resources))
        )
        return Table(title, self.subject, self.date, tuple(kept), tuple(rows))


@dataclass(frozen=True, slots=True)
class Group:
    title: str
    layout: Layout
    items: Sequence[ListItem]


@dataclass(frozen=True, slots=True)
class Choice:
    """One of the parts of a section, chosen with `?show=`."""

    slug: str
    label: str
    count: int
    current: bool


@dataclass(frozen=True)
class Listing:
    tables: tuple[Table, ...]
    page: "Page[tuple[int, ListItem]]"
    empty: str
    choices: tuple[Choice, ...] = ()


def paged(items: Sequence[T], query: Query, size: int = ROWS_PER_PAGE) -> "Page[T]":
    return Paginator(items, size).get_page(query.page)


def choose(counts: Mapping[str, int], query: Query) -> tuple[str, tuple[Choice, ...]]:
    """Returns the requested label, or else the first that has any records, and the choices to offer."""
    slugs = {label.split()[0].lower(): label for label, count in counts.items() if count}
    chosen = slugs.get(query.show) or next(iter(slugs.values()), next(iter(counts)))
    return chosen, tuple(Choice(slug, label, counts[label], label == chosen) for slug, label in slugs.items())


def listing(
    chart: Chart, query: Query, groups: Sequence[Group], empty: str, choices: tuple[Choice, ...] = ()
) -> Listing:
    """The groups, paged as one list. Only that page's records are opened."""
    page = paged([(index, item) for index, group in enumerate(groups) for item in group.items], query)
    tables = (
        groups[index].layout.table(chart, groups[index].title, chart.open(one for _, one in items))
        for index, items in groupby(page.object_list, key=lambda item: item[0])
    )
    return Listing(tuple(tables), page, empty, choices)
