"""Finding events by their columns, newest first, in pages that cost the same however deep they lie."""

from typing import NamedTuple

from django.db.models import Q, QuerySet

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

    def events(self) -> QuerySet[Event]:
        columns = ("time__gte", "time__lt", "act", "outcome", "role", "actor", "chain")
        return Event.objects.filter(**{key: one for key, one in zip(columns, self, strict=True) if one is not None})

    def page(self, after: Event | None = None, size: int = 50) -> list[Event]:
        """`after` is the last event of the page before."""
        events = self.events()
        if self.chain is not None:  # within a chain, seq is the order of time, and has an index
            return list((events.filter(seq__lt=after.seq) if after else events).order_by("-seq")[:size])
        if after:
            events = events.filter(Q(time__lt=after.time) | Q(id__lt=after.id), time__lte=after.time)
        return list(events.order_by("-time", "-id")[:size])
