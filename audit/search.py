"""Finding events by their columns, newest first, in pages that cost the same however deep they lie."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q, QuerySet

from audit import tallies
from audit.models import Event


class Search(NamedTuple):
    """None is no limit. Callers decide whose events may be seen, and log the act "read-log"."""

    start: int | None = None  # milliseconds since 1970, inclusive
    end: int | None = None  # exclusive
    act: str | None = None
    outcome: str | None = None
    role: str | None = None
    actor: str | None = None
    chain: str | None = None
    purpose: str | None = None
    besides: str | None = None  # an actor whose events are left out

    def events(self) -> QuerySet[Event]:
        columns = ("time__gte", "time__lt", "act", "outcome", "role", "actor", "chain", "purpose")
        given = {key: one for key, one in zip(columns, self, strict=False) if one is not None}
        events = Event.objects.filter(**given)
        return events if self.besides is None else events.exclude(actor=self.besides)

    def page(self, after: Event | None = None, size: int = 50) -> list[Event]:
        """`after` is the last event of the page before."""
        events = self.events()
        if self.chain is not None:  # within a chain, seq is the order of time, and has an index
            return list((events.filter(seq__lt=after.seq) if after else events).order_by("-seq")[:size])
        found: list[Event] = []
        for stretch in self._stretches(after):
            events = stretch.events()
            if after:
                events = events.filter(Q(time__lt=after.time) | Q(id__lt=after.id))
            found += events.order_by("-time", "-id")[: size - len(found)]
            if len(found) == size:
                break
        return found

    def within(self, start: int | None, end: int | None) -> "Search":
        return self._replace(
            start=max((one for one in (self.start, start) if one is not None), default=None),
            end=min((one for one in (self.end, end) if one is not None), default=None),
        )

    def _stretches(self, after: Event | None) -> Iterator["Search"]:
        """The purpose has no index, which every append would pay for. The tallies say when to look for it."""
        rest = self.within(None, after.time + 1 if after else None)
        if self.purpose is None or self.actor is not None:  # an actor's own index is faster than the tallies
            return iter([rest])
        sort = {name: value for name in tallies.Sort._fields if (value := getattr(self, name)) is not None}
        return (rest.within(*span) for span in tallies.stretches(rest.start, rest.end, **sort))
