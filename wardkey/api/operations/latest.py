"""`$lastn` and `$docref`: searches of one chart for the newest records of each code."""

from collections.abc import Mapping
from uuid import uuid4

from django.utils.timezone import get_default_timezone

from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.fhir.search import BadQuery, Query, parse, whole_number
from ehr.fhir.search.columns import CARE_DATES
from ehr.fhir.search.latest import Latest
from ehr.fhir.search.query import Condition, Order
from policies import clock, ledger
from wardkey.api.caller import Caller
from wardkey.api.endpoint import FHIR_JSON
from wardkey.api.operations.summary import DOCUMENT_TYPE, as_disclosed, check_profiles
from wardkey.api.search.bundles import searchset
from wardkey.api.search.paging import PageStart, Paging
from wardkey.api.search.searching import page_of, query_of

# A continuity of care document, which is what US Core means if no type is asked for, and a patient summary.
_SUMMARIES = "http://loinc.org|34133-9,http://loinc.org|60591-5"


def observations(paging: Paging) -> Resource:
    """Answers `$lastn`."""
    query = query_of(paging, "Observation", apart_from=["max"])
    _patient_of(query)
    if not any(one.column.startswith("category") or "code" in one.column for one in query.conditions):
        raise BadQuery("$lastn needs a `category`, or a parameter with a code, such as `code`")
    if query.order:
        raise BadQuery("parameter '_sort': $lastn always gives the newest first")
    try:
        most = min((whole_number(value) for key, value in paging.pairs if key == "max"), default=1)
    except BadQuery:
        most = 0
    if not most:
        raise BadQuery("parameter 'max': it must be a whole number, of 1 or more")
    return searchset(paging, page_of(paging, Latest.of(query, "date", most)))


def documents(paging: Paging) -> Resource:
    """Answers `$docref` with the stored documents, and a reference to `$summary` as the document on demand."""
    caller = paging.caller
    caller.require("DocumentReference", "s")
    given = paging.options("patient", "start", "end", "type", "on-demand", "profile", "_count")
    stored, on_demand = _kinds_wanted(given)
    pairs = [("status", "current"), ("type", ",".join(given["type"]) or _SUMMARIES)]
    pairs += [(key, value) for key in ("patient", "_count") for value in given[key]]
    query = parse("DocumentReference", pairs, get_default_timezone(), caller.incoming)
    patient = _patient_of(query)
    on_demand = (
        on_demand and query.matches({"status": "current", "type": DOCUMENT_TYPE}) and caller.actor.may("Patient", "r")
    )
    if dated := _care_dates(given):
        query.conditions += [one._replace(column=CARE_DATES) for one in dated.conditions]
        query.order = [Order(CARE_DATES, "date", descending=True)]
    else:
        query = Latest.of(query, CARE_DATES, 1)
    if not stored:
        query.conditions.append(Condition("status", lambda _: False))
    page = page_of(paging, query)
    # The search has been logged in the chart as permitted only if the caller reaches it.
    if on_demand and not dated and patient in ledger.noted(caller.actor.id):
        page.total = (page.total or 0) + 1
        if paging.place == PageStart() and query.count != 0:
            page.made = [as_disclosed(caller, patient, _summary_reference(caller, patient))]
    return searchset(paging, page)


def _patient_of(query: Query) -> str:
    if query.patients is None or len(query.patients) != 1:
        raise BadQuery("parameter 'patient': it must name one patient")
    return min(query.patients)


def _kinds_wanted(given: Mapping[str, list[str]]) -> tuple[bool, bool]:
    """Returns whether stored documents are wanted, and whether the document on demand is."""
    check_profiles(given["profile"])
    if given["on-demand"] not in ([], ["true"], ["false"]):
        raise BadQuery("parameter 'on-demand': it must be true or false")
    return given["on-demand"] != ["true"] and not given["profile"], given["on-demand"] != ["false"]


def _care_dates(given: Mapping[str, list[str]]) -> Query | None:
    pairs = [("date", prefix + day) for key, prefix in (("start", "ge"), ("end", "le")) for day in given[key]]
    try:
        return parse("DocumentReference", pairs, get_default_timezone(), str) if pairs else None
    except BadQuery:
        raise BadQuery("parameters 'start' and 'end': each must be a date or a time") from None


def _summary_reference(caller: Caller, patient: str) -> Resource:
    """Returns a DocumentReference with only the summary's URL, which reveals nothing of the chart."""
    url = f"{caller.base}/Patient/{caller.marker.id_of(patient)}/$summary"
    return {
        "resourceType": "DocumentReference",
        "id": str(uuid4()),
        "status": "current",
        "type": DOCUMENT_TYPE,
        "subject": {"reference": f"Patient/{patient}"},
        "date": instant(clock.now()),
        "description": "International Patient Summary, made when it is fetched",
        "content": [{"attachment": {"contentType": FHIR_JSON, "url": url}}],
    }
