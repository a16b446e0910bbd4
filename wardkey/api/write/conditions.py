"""Finds the record that a conditional create, update, patch or delete is about.

A condition is searched as the caller sees the records, so a write can't be used to learn whether a hidden one exists.
"""

from collections.abc import Sequence
from contextlib import suppress

from django.utils.timezone import get_default_timezone

from ehr import gate
from ehr.fhir.bundle_references import Candidate, Resolver
from ehr.fhir.references import is_conditional, target_of
from ehr.fhir.search import BadQuery, Pairs, Query, parse, system_and_code
from ehr.fhir.subjects import listed_references, owner_references
from ehr.gate.searched import Searched
from wardkey.api.caller import Caller
from wardkey.api.search.searching import narrowed
from wardkey.api.write.conditional_references import StoredRecords
from wardkey.api.write.writes import Write

_NEW = "new"  # in place of the id of a chart that this request opens


def resolve_conditions(caller: Caller, writes: Sequence[Write]) -> Searched:
    """Gives each conditional write the id of the record that matches, if one does. Raises `Problem`."""
    searched, conditional = Searched(), [one for one in writes if one.condition]
    for write in (one for one in conditional if one.type == "Patient"):
        query = _query(caller, write, write.condition.pairs if write.condition else [])
        searched.patients(criteria := narrowed(query))
        found: Sequence[str] = ()
        with suppress(gate.Refused):
            found = [one.id for one in gate.read(caller.actor, gate.Patients(criteria, where=query, count=2)).records]
        _take_match(caller, write, found)
    if others := [one for one in conditional if one.type != "Patient"]:
        charts = _Charts(caller, writes)
        for write in others:
            _take_match(caller, write, _matches(caller, write, charts.of(write), searched))
    return searched


def _query(caller: Caller, write: Write, pairs: Pairs) -> Query:
    caller.require(write.type, "s")
    try:
        query = parse(write.type, pairs, get_default_timezone(), caller.incoming)
    except BadQuery as error:
        raise write.problem(400, "invalid", f"The condition is not understood: {error}.") from None
    if not all(value for _, value in pairs) or not (query.conditions or query.ids):
        raise write.problem(400, "required", "A condition needs something to search by, such as `identifier`.")
    return query


def _matches(caller: Caller, write: Write, chart: str, searched: Searched) -> list[str]:
    assert write.condition
    query = _query(caller, write, write.condition.apart_from_the_patient)
    if chart == _NEW:
        return []
    searched.chart(chart)
    _, value = system_and_code(query.required.get("identifier", ""))
    search = gate.Search(chart, [write.type], where=query, identifiers=[value] if value else None, count=2)
    with suppress(gate.Refused):
        return [one.id for one in gate.read(caller.actor, search).records]
    return []


def _take_match(caller: Caller, write: Write, found: Sequence[str]) -> None:
    if len(found) > 1:
        raise write.problem(412, "multiple-matches", "The condition matches more than one record. Nothing was stored.")
    if found:
        write.id = caller.marker.id_of(found[0])
        if write.method == "PUT" and write.resource.get("id", write.id) != write.id:
            raise write.problem(400, "invalid", "The resource's id is not that of the record which matches.")
        write.resource["id"] = write.id


class _Charts:
    """Finds the chart to search for a condition: the one that it names, or else that of its resource's patient."""

    def __init__(self, caller: Caller, writes: Sequence[Write]) -> None:
        patients = (one for one in writes if one.type == "Patient")
        self._caller, self._stored = caller, StoredRecords(caller, ())
        self._sent = Resolver(Candidate(one.resource, one.id or _NEW, one.sent_id, one.url) for one in patients)

    def of(self, write: Write) -> str:
        named = [write.condition.patient] if write.condition and write.condition.patient else []
        named = [one if any(mark in one for mark in "/:?") else f"Patient/{one}" for one in named]
        for key in named or owner_references(write.resource) or listed_references(write.resource):
            found = self._sent.matches(key, write.url)
            if not found and target_of(key).type == "Patient":
                found = self._stored.matches(key) if is_conditional(key) else {key}
            if len(found) == 1:
                return _NEW if _NEW in found else self._caller.incoming(min(found)).removeprefix("Patient/")
        raise write.problem(400, "required", "A condition is searched in one chart. Add `patient=ID` to it.")
