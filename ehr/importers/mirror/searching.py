"""Following a server that has no export, by searching each type for what has changed.

Pages are asked for in order of change, each from the last time on the page before. A `next` link usually counts rows,
and would skip one for each that is changed while the pull runs, so it is followed only among records of one time.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.fhir.types import CHART_TYPES, SHARED_TYPES
from ehr.importers.documents import JsonDocument
from ehr.importers.mirror.client import Declined, PullError, Session, body_of, time_in
from ehr.importers.mirror.fetching import document, resource_in
from ehr.importers.mirror.settings import SearchPosition, Settings
from ehr.importers.report import Remark, Report
from policies import clock

PAGE = 500
_DIRECTORY = ("Organization", "Location", "Practitioner", "PractitionerRole", "HealthcareService", "InsurancePlan")
_USUAL_TYPES = (CHART_TYPES - {"Binary"}).union(_DIRECTORY)  # Binaries are fetched with what cites them
_UNKNOWN_TYPE, _REFUSED = (404, 405, 501), (400, 403, 422)
UNSEARCHABLE = (*_UNKNOWN_TYPE, *_REFUSED)


class Page(NamedTuple):
    found: list[tuple[Resource, int | None]]  # each with when it was last changed
    next: str
    total: int | None
    now: int  # by the server's clock


class Search:
    """`marks` always tells how far the documents that have been taken so far reach."""

    def __init__(self, session: Session, settings: Settings, marks: dict[str, SearchPosition], report: Report) -> None:
        self._session, self._settings, self._report = session, settings, report
        self.marks, self._overlap = dict(marks), settings.overlap * 1000

    def documents(self) -> Iterator[JsonDocument]:
        answered, refusal = False, PullError("the server answers no search; check that the address is its FHIR base")
        for name in sorted(self._settings.types or _USUAL_TYPES, key=_order):
            try:
                yield from self._of_type(name)
            except Declined as declined:
                if declined.status not in UNSEARCHABLE:
                    raise
                # Its mark stays, so nothing is lost if it is searched later.
                refusal = declined if declined.status in _REFUSED else refusal
                if self._settings.types or name in self.marks:
                    self._report.rejected.append(Remark(name, 1, f"it can't be searched: {declined.cause}"))
                elif declined.status in _REFUSED:
                    self._report.notices.append(Remark(name, 1, f"it can't be searched: {declined.cause}"))
            else:
                answered = True
        if not answered:
            raise refusal

    def _of_type(self, name: str) -> Iterator[JsonDocument]:
        began, mark = clock.now(), self.marks.get(name, SearchPosition())
        try:
            first = self._page(name, mark.start, in_order=True)
        except Declined as declined:
            if declined.status not in _REFUSED:
                raise
            first = None
        if first and _is_in_order(first):
            yield from self._in_order(name, first)
        else:
            yield from self._in_any_order(name, mark.start)
        # Whatever was late has committed by now, so the latest change need not be fetched again and again.
        if mark.newest is not None and began - mark.seen >= self._overlap:
            now = self.marks[name]
            self.marks[name] = SearchPosition(max(now.start or 0, mark.newest + 1), now.newest, now.seen)

    def _in_order(self, name: str, page: Page) -> Iterator[JsonDocument]:
        start, known = self.marks.get(name, SearchPosition()).start, set[str]()  # those that were changed at `start`
        while page.found:
            if not _is_in_order(page):
                raise PullError(f"the server gives {name} out of the order that it was asked for")
            yield from (document(one) for one, at in page.found if at != start or text(one, "id") not in known)
            last = page.found[-1][1] or 0
            self._reach(name, last, page.now)
            if page.total is not None and page.total <= len(page.found) and not page.next:
                return
            if page.found[0][1] == last:  # the whole page has one time, so page through all that share it
                yield from self._tied(name, start, page)
                start, known = last + 1, set()
            else:
                start, known = last, {text(one, "id") for one, at in page.found if at == last}
            page = self._page(name, start, in_order=True)
            if page.found and (page.found[0][1] or 0) < start:  # the server keeps whole seconds, or more
                page = self._page(name, start := (start // 1000 + 1) * 1000, in_order=True)
            if page.found and (page.found[0][1] or 0) < start:
                raise PullError(f"the server ignores _lastUpdated in a search of {name}")

    def _tied(self, name: str, start: int | None, first: Page) -> Iterator[JsonDocument]:
        for page in self._following(name, start, first, in_order=True):
            yield from (document(one) for one, at in page.found if at == first.found[0][1])
            if page.found[-1][1] != first.found[0][1]:
                return

    def _in_any_order(self, name: str, start: int | None) -> Iterator[JsonDocument]:
        first, times = self._page(name, start, in_order=False), set[int]()
        for pages in ([first], self._following(name, start, first, in_order=False)):
            for page in pages:
                yield from (document(one) for one, _ in page.found)
                times = {max(times.union(at for _, at in page.found if at), default=0)}
        if any(times):
            self._reach(name, max(times), first.now)  # a record on the first page may have changed since

    def _following(self, name: str, start: int | None, page: Page, *, in_order: bool) -> Iterator[Page]:
        """The pages after this one that have new records: by their links, or by `_offset` if the server gives none."""
        has_links, seen, followed = bool(page.next), {text(one, "id") for one, _ in page.found}, set[str]()
        offset, total = len(page.found), page.total
        while page.next if has_links else page.found and (total is None or offset < total):
            if page.next in followed:
                raise PullError(f"the pages of a search of {name} lead in a circle")
            followed.update([page.next] if has_links else ())
            try:
                page = (
                    read_page(self._session, name, page.next)
                    if has_links
                    else self._page(name, start, in_order, offset)
                )
            except Declined as declined:
                if has_links or declined.status not in _REFUSED or total is not None:
                    raise
                return  # it has neither links nor offsets, so the page was all
            offset, new = offset + len(page.found), {text(one, "id") for one, _ in page.found} - seen
            if new:
                seen |= new
                yield page
            elif not has_links:
                if total is not None and len(seen) < total and page.found:
                    raise PullError(f"the server has more of {name} than it gives, and offers no next page")
                return

    def _reach(self, name: str, changed: int, now: int) -> None:
        """A record that is dated in the future must not make the mirror skip all that comes until then."""
        mark, newest = self.marks.get(name, SearchPosition()), min(changed, now)
        if mark.newest is None or newest > mark.newest:
            self.marks[name] = SearchPosition(max(mark.start or 0, newest - self._overlap), newest, clock.now())

    def _page(self, name: str, start: int | None, in_order: bool, offset: int = 0) -> Page:
        since = start and f"ge{dates.instant(start).replace('+00:00', 'Z')}"
        asked = {"_lastUpdated": since, "_sort": in_order and "_lastUpdated", "_count": PAGE, "_offset": offset}
        return read_page(
            self._session, name, f"{name}?{urlencode({key: value for key, value in asked.items() if value})}"
        )


def read_page(session: Session, name: str, url: str) -> Page:
    """Reads one page of a search of this type. Raises `Declined` if the server can't answer the search."""
    answer = session.ask("GET", url, Prefer="handling=strict")
    body = body_of(answer)
    bundle = resource_in(body, f"a search of {name}") if body.strip() else {}
    if bundle.get("resourceType") != "Bundle":  # some servers answer so on a route that they lack
        raise Declined(404, "the server gave no Bundle", "")
    found = [one for one in elements(bundle, "entry.resource") if one.get("resourceType") == name]
    following = next((text(one, "url") for one in elements(bundle, "link") if one.get("relation") == "next"), "")
    total = bundle["total"] if type(bundle.get("total")) is int else None
    now = int((time_in(answer, "Date") or time.time()) * 1000) + 999  # the header has whole seconds
    return Page([(one, _changed(one)) for one in found], following, total, now)


def _changed(resource: Resource) -> int | None:
    try:
        return dates.span(text(resource, "meta.lastUpdated"))[0]
    except ValueError:
        return None


def _is_in_order(page: Page) -> bool:
    times = [at for _, at in page.found if at is not None]
    return len(times) == len(page.found) and times == sorted(times) and bool(page.found or not page.next)


def _order(name: str) -> tuple[bool, bool, bool, bool, str]:
    """What is cited comes before what cites it, and a patient's refusals before their records."""
    return name in CHART_TYPES - SHARED_TYPES, name != "Patient", name != "Consent", name == "Provenance", name
