"""The part of a provision that picks records by type, id, encounter, author or date. Its terms are sealed."""

from collections.abc import Collection
from typing import Literal, Protocol

from msgspec import Struct

from ehr.fhir.dates import Span


class Subject(Protocol):
    """What a selector may ask of a record."""

    @property
    def id(self) -> str: ...

    @property
    def type(self) -> str: ...

    @property
    def dates(self) -> Span | None:
        """None if the record is undated."""

    @property
    def encounters(self) -> Collection[str]:
        """Record ids. An Encounter lists itself."""

    @property
    def authors(self) -> Collection[str]:
        """Ids of directory records, and `user:ID` or `org:ID` handles."""

    @property
    def cites(self) -> Collection[str]:
        """Ids of the records that it refers to."""

    @property
    def cited_by(self) -> Collection[str]:
        """Ids of the records that refer to it. Asked only by a selector that `needs_cited_by`."""


class Selector(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`types`, the named data, `authors` and `period` are ANDed, and an empty one is no limit.

    The named data is the union of `instances`, `related`, `dependents` and `authored_by`, FHIR's four meanings.
    """

    effect: Literal["permit", "deny"]
    types: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()
    related: frozenset[str] = frozenset()  # these, what they cite, and what was recorded in them
    dependents: frozenset[str] = frozenset()  # these, what cites them, and what was recorded in them
    authored_by: frozenset[str] = frozenset()
    authors: frozenset[str] = frozenset()  # from actors in the role of author
    period: Span | None = None

    @property
    def needs_cited_by(self) -> bool:
        return bool(self.related)

    def matches(self, subject: Subject) -> bool:
        return (
            (not self.types or subject.type in self.types)
            and (not self.authors or not self.authors.isdisjoint(subject.authors))
            and self._names(subject)
            and self._spans(subject)
        )

    def _names(self, subject: Subject) -> bool:
        if not (self.instances or self.related or self.dependents or self.authored_by):
            return True
        if subject.id in self.instances or _meets(self.authored_by, subject.authors):
            return True
        if any(subject.id in named or _meets(named, subject.encounters) for named in (self.related, self.dependents)):
            return True
        if _meets(self.dependents, subject.cites):
            return True
        # Every record cites its Patient, and withholding one visit must not withhold whose chart it is.
        return self.needs_cited_by and subject.type != "Patient" and _meets(self.related, subject.cited_by)

    def _spans(self, subject: Subject) -> bool:
        """A deny takes whatever may fall in the period, and a permit only what surely does."""
        if self.period is None:
            return True
        if subject.type == "Patient" and not self.types:
            return False  # who the patient is belongs to no period
        start, end = self.period
        first, last = subject.dates or (None, None)
        if self.effect == "deny":
            return (start is None or last is None or start < last) and (end is None or first is None or first < end)
        starts_within = start is None or (first is not None and start <= first)
        return starts_within and (end is None or (last is not None and last <= end))


def _meets(named: frozenset[str], found: Collection[str]) -> bool:
    return bool(named) and not named.isdisjoint(found)
