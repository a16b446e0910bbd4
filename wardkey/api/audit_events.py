"""Searching and reading the log as AuditEvents. Each caller gets the part of it that the portal would show them."""

from django.utils.timezone import get_default_timezone
from rest_framework.request import Request
from rest_framework.response import Response

from audit.search import Search
from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.search import BadQuery, system_and_code
from ehr.fhir.search.matching import split_prefix
from ehr.oversight.reports import log_search
from policies.models import Relationship
from wardkey.api import balp
from wardkey.api.caller import Caller
from wardkey.api.endpoint import Endpoint
from wardkey.api.outcomes import NOT_FOUND, Problem
from wardkey.api.search.bundles import Page, searchset
from wardkey.api.search.paging import PageStart, Paging, page_size

TYPE = "AuditEvent"
PARAMETERS = {
    "date": "date", "patient": "reference", "altid": "token", "agent-role": "token", "subtype": "token",
    "outcome": "token", "purpose": "token",
}  # fmt: skip
CAPABILITY: Resource = {
    "type": TYPE,
    "documentation": "Wardkey's own log, newest first, as far as the caller may read it.",
    "interaction": [{"code": "read"}, {"code": "search-type"}],
    "searchParam": [{"name": name, "type": kind} for name, kind in PARAMETERS.items()],
}

_USUAL_PAGE = 100
_NOTHING = "?"  # no column holds it


class AuditEvents(Endpoint):
    takes_parameters, in_batches = ("GET", "HEAD"), True

    def get(self, request: Request) -> Response:
        return Response(_search(self.paging(TYPE)))


class AuditEventSearch(Endpoint):
    takes_parameters, writes_on, in_batches = ("POST",), (), True

    def post(self, request: Request) -> Response:
        self.take_form()
        return Response(_search(self.paging(TYPE)))


class AuditEvent(Endpoint):
    in_batches = True

    def get(self, request: Request, record: str) -> Response:
        caller = self.caller
        caller.require(TYPE, "r")
        id_ = int(record) if record.isascii() and record.isdigit() and len(record) < 19 else 0
        found = log_search.read_event(by=caller.actor, part=log_search.part_for_event(caller.actor, id_), event=id_)
        if found is None:
            raise Problem(404, NOT_FOUND)
        return Response(caller.outgoing_event(balp.audit_event(found.line, caller.base)).json)


def _search(paging: Paging) -> Resource:
    caller = paging.caller
    caller.require(TYPE, "s")
    given = paging.options(*PARAMETERS, "_count", "_sort")
    count = page_size(given.pop("_count") or [str(_USUAL_PAGE)], log_search.LARGEST_PAGE)
    if set(given.pop("_sort")) - {"-date"}:
        raise BadQuery("parameter '_sort': the order is always -date")
    search = _asked(caller, given)
    part = log_search.part_for(caller.actor, search.chain or "")
    found = log_search.search_log(
        by=caller.actor, part=part, search=search, before=paging.place.start or None, count=count
    )
    events = [caller.outgoing_event(balp.audit_event(line, caller.base)) for line in found.lines]
    return searchset(paging, Page(events, following=PageStart(start=found.older) if found.older else None))


def _asked(caller: Caller, given: dict[str, list[str]]) -> Search:
    periods, one = given.pop("date"), {}
    for name, values in given.items():
        if len(values) > 1 or any("," in value or not value or not value.isprintable() for value in values):
            raise BadQuery(f"parameter {name!r}: it takes one value")
        if values:
            one[name] = values[0][:200]
    outcome, act = (_code(one.get(name), name) for name in ("outcome", "subtype"))
    patient = caller.incoming(one["patient"]).removeprefix("Patient/") if "patient" in one else _own_chart(caller)
    search = Search(
        act=act and balp.ACT_OF_INTERACTION.get(act, act),
        outcome=outcome and {code: name for name, code in balp.OUTCOMES.items()}.get(outcome, _NOTHING),
        role=_code(one.get("agent-role"), "agent-role"),
        actor=_code(one.get("altid"), "altid"),
        chain=patient if patient is None or len(patient) == 16 else _NOTHING,
        purpose=_code(one.get("purpose"), "purpose"),
    )
    for period in periods:
        search = search.within(*_span(period))
    return search


def _own_chart(caller: Caller) -> str | None:
    """Returns the caller's own chart, which a patient's search means if it names no patient."""
    ties = Relationship.objects.filter(holder=f"user:{caller.actor.id}", tie="self")
    return ties.values_list("patient", flat=True).first()


def _code(token: str | None, name: str) -> str | None:
    if token is None:
        return None
    system, code = system_and_code(token)
    if not code:
        raise BadQuery(f"parameter {name!r}: it needs a code")
    return code if system is None or system in balp.SYSTEMS[name] else _NOTHING


def _span(value: str) -> dates.Span:
    try:
        prefix, day = split_prefix(value)
        start, end = dates.span(day, get_default_timezone())
    except ValueError as error:
        raise BadQuery(f"parameter 'date': {error}") from None
    spans = {"eq": (start, end), "ge": (start, None), "gt": (end, None), "le": (None, end), "lt": (None, start)}
    if prefix not in spans:
        raise BadQuery(f"parameter 'date': its prefix is one of {', '.join(spans)}")
    return spans[prefix]
