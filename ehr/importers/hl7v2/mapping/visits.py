"""PV1 and PV2: the visit, and its state after each ADT event."""

from functools import partial

from ehr.fhir.codec import Resource
from ehr.fhir.dates import span
from ehr.fhir.systems import HL7
from ehr.gate.stays.trust import LONGEST_STAY
from ehr.importers.hl7v2.datatypes.codes import concepts, filled, from_table, some, term
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of
from ehr.importers.hl7v2.mapping.part import PatientPart, patch_of
from ehr.importers.hl7v2.mapping.places import ENDED, NO_WARD, Move, with_locations
from ehr.importers.hl7v2.mapping.problems import map_diagnoses
from ehr.importers.hl7v2.mapping.visit_numbers import ADMISSIONS, Visit
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Segment
from ehr.importers.hl7v2.patches import Patch, identifier_slice

# The status in which each event leaves the visit.
STATUSES = {
    **dict.fromkeys(("A01", "A02", "A04", "A06", "A07", "A13", "A17", "A22", "A52"), "in-progress"),
    **dict.fromkeys(("A05", "A14"), "planned"),
    **dict.fromkeys(("A21", "A53"), "onleave"),
    **dict.fromkeys(("A11", "A27", "A38"), "cancelled"),
    "A03": "finished",
}
_TRANSFERS = frozenset({"A02", "A17"})
_CANCELLED_TRANSFER, _CANCELLED_DISCHARGE, _DELETED, _EXPECTED_DISCHARGE = "A12", "A13", "A23", ("A16", "A25")
# Their PV1-3 may be where the patient is expected, or is for an hour.
_NO_MOVE = frozenset({"A09", "A10", "A15", "A32", "A33"})
_PLANS = frozenset({"A05", "A14", "A27", "A38"})
_REOPENINGS = ADMISSIONS | {"A06", "A07", _CANCELLED_DISCHARGE}
_CLASSES = {
    **dict.fromkeys(("I", "B", "IP", "INPATIENT"), ("IMP", "inpatient encounter")),
    **dict.fromkeys(("O", "R", "OP", "OUTPATIENT"), ("AMB", "ambulatory")),
    **dict.fromkeys(("E", "ER", "ED", "EMERGENCY"), ("EMER", "emergency")),
    **dict.fromkeys(("P", "PREADMIT"), ("PRENC", "pre-admission")),
    **dict.fromkeys(("V", "OBS", "OBSERVATION"), ("OBSENC", "observation encounter")),
}
_UNKNOWN_CLASS = {"system": f"{HL7}v3-NullFlavor", "code": "UNK"}
_DOCTORS = {7: "ATND", 8: "REF", 9: "CON", 17: "ADM"}


def cite_visit(part: PatientPart, visit: Visit) -> None:
    """Links a result, document or vaccine to its visit. Its PV1 may be stale, so it moves and admits nobody."""
    memory = visit.memory
    if memory.notes["patient"] != part.origin:
        return
    part.labels |= part.flags(memory, {"PV2-22": labels.protected(part.first("PV2")[22])}, secondary=True)
    part.encounter = {"reference": f"Encounter/{visit.key}"}
    if not visit.is_known and (pv1 := part.first("PV1")):
        patch = _details(part, pv1, visit) | patch_of(("period.start", pv1[44], part.times.time(pv1, 44)))
        part.patch(_blank(part, visit, "unknown"), patch, pv1, memory, secondary=True)
        memory.notes["is stored"] = "yes"
    elif not visit.is_known and "is stored" not in memory.notes:
        part.encounter = None


def map_visit(part: PatientPart, visit: Visit) -> bool:
    """Returns whether the visit is this patient's, so that what was done in it can be stored."""
    pv1, memory = part.first("PV1"), visit.memory
    if "admitted by a trusted feed" in memory.notes and not part.sender.admits:
        part.message.notice(
            pv1.at(), "skipped: a feed that admits has sent this visit, so no other source can change it"
        )
        cite_visit(part, visit)
        return False
    if not part.claims(memory, pv1, deletes=part.event == _DELETED):
        return False
    # What an untrusted source said of the visit must not grant access on the strength of a trusted one's message.
    if replaces_stored := part.sender.admits and "admitted by a trusted feed" not in memory.notes:
        memory.stamps = {name: stamp for name, stamp in memory.stamps.items() if name.startswith(("flag ", "patient"))}
        if memory.notes.get("status") not in ENDED:
            memory.notes.pop("status", None)
        memory.notes["admitted by a trusted feed"] = "yes"
    part.labels |= part.flags(memory, {"PV2-22": labels.protected(part.first("PV2")[22])})
    is_deleted = part.event == _DELETED
    if (is_deleted or "deleted" in memory.stamps) and not memory.accepts("deleted", is_deleted, part.when):
        return False
    part.encounter = None if is_deleted else {"reference": f"Encounter/{visit.key}"}
    patch = _details(part, pv1, visit) | _course(part, pv1, memory)
    patch |= {} if is_deleted else map_diagnoses(part, memory, visit.key)
    status, move = memory.notes["status"], _move(part, pv1, memory, patch)
    then = partial(with_locations, part.times, status, move)
    part.patch(
        _blank(part, visit, status),
        patch,
        pv1,
        memory,
        then=then,
        replaces_stored=replaces_stored,
        withdrawn=is_deleted,
    )
    return not is_deleted


def _blank(part: PatientPart, visit: Visit, status: str) -> Resource:
    blank = {"resourceType": "Encounter", "id": visit.key, "status": status, "subject": part.subject}
    return blank | {"class": _UNKNOWN_CLASS}


def _details(part: PatientPart, pv1: Segment, visit: Visit) -> Patch:
    pv2 = part.first("PV2")
    patch = patch_of(
        ("type", pv1[4], some([from_table(pv1[4], "0007")])),
        ("serviceType", pv1[10], from_table(pv1[10], "0069")),
        ("hospitalization.admitSource", pv1[14], from_table(pv1[14], "0023")),
        ("hospitalization.dischargeDisposition", pv1[36], from_table(pv1[36], "0112")),
        ("reasonCode", pv2[3], concepts(pv2[3])),
    )
    if visit.identifier:
        patch[f"identifier/{identifier_slice(visit.identifier)}"] = [visit.identifier]
    if known := _CLASSES.get(pv1[2].code):
        patch["class"] = {"system": f"{HL7}v3-ActCode", "code": known[0], "display": known[1]}
    elif pv1[2].code:
        patch["class"] = {"system": f"{HL7}v2-0004", "code": " ".join(pv1[2].code.split())}
    for field, role in _DOCTORS.items():
        doctors = part.practitioners(pv1, field)
        listed = [{"type": [term("v3-ParticipationType", role)], "individual": one} for one in doctors]
        patch |= patch_of((f"participant/{role}", pv1[field], listed))
    return patch


def _occurred(part: PatientPart) -> str:
    evn = part.message.first("EVN")
    sent = part.times.sent.text if part.times.sent else ""
    return part.times.time(evn, 6) or part.times.time(evn, 2) or sent


def _course(part: PatientPart, pv1: Segment, memory: Memory) -> Patch:
    """The visit's status, start and end. It leaves the status that the visit now has in the memory's notes."""
    start, end = (part.times.time(pv1, field, needed=True) for field in (44, 45))
    before, status = memory.notes.get("status"), STATUSES.get(part.event)
    is_ahead = end and part.times.sent and part.times.is_before(part.times.sent.text, end)
    if status != "finished" and (status or is_ahead or part.event in _EXPECTED_DISCHARGE):
        end = ""  # the end of a visit that goes on is a forecast
    if before in ENDED and status in ("in-progress", "onleave") and part.event not in _REOPENINGS:
        status = None  # a transfer, say, that is entered after the discharge
    elif _is_plan_for_present_patient(part, memory):
        return {}
    elif status is None and end and before != "cancelled":
        status = "finished"
    patch = patch_of(("period.start", pv1[44], start), ("period.end", pv1[45], end))
    if part.event in ("A01", "A04") and not start and ("period.start" not in memory.stamps or before == "planned"):
        patch["period.start"] = _occurred(part) or None
    if status == "finished":
        patch["period.end"] = end or _occurred(part) or None
    elif status in ("in-progress", "planned"):
        patch["period.end"] = None
    if part.event == _CANCELLED_DISCHARGE:
        patch["hospitalization.dischargeDisposition"] = None
    if status:
        patch["status"] = status
    if status and memory.accepts("status", status, part.when):
        memory.notes["status"] = status
    elif before is None:
        # A guessed status gets no stamp, so any message that states a status replaces it.
        memory.notes["status"] = "planned" if pv1[2].code == "P" else _guessed_status(part, start)
    return patch


def _guessed_status(part: PatientPart, start: str) -> str:
    """An update of a visit that began over a year before is a correction of history, and admits nobody."""
    return "unknown" if start and span(start, part.times.zone)[1] < part.when.sent[0] - LONGEST_STAY else "in-progress"


def _is_plan_for_present_patient(part: PatientPart, memory: Memory) -> bool:
    """A patient in the emergency room who waits for a bed is still there, and stays there if the plan is dropped."""
    return part.event in _PLANS and memory.notes.get("status") == "in-progress" and "status" in memory.stamps


def _move(part: PatientPart, pv1: Segment, memory: Memory, patch: Patch) -> Move | None:
    bed, cancels = pv1[3], part.event == _CANCELLED_TRANSFER
    ward = bed[1].get()
    is_elsewhere = part.event in _NO_MOVE or _is_plan_for_present_patient(part, memory)
    if not (ward or bed.is_null or cancels) or (is_elsewhere and "location" in memory.stamps):
        return None
    place = NO_WARD if bed.is_null else None
    if ward:
        location = filled(resourceType="Location", id=key_of("ward", ward), identifier=[{"value": ward}])
        location |= {"status": "active", "name": ward, "physicalType": term("location-physical-type", "wa", "Ward")}
        within = (f"{name} {bed[at].get()}" for name, at in (("room", 2), ("bed", 3)) if bed[at].get())
        place = {"location": part.in_directory(location, pv1) | {"display": ", ".join([ward, *within])}}
    is_newest = memory.accepts("location", place, part.when)
    if not (is_newest or part.event in ADMISSIONS | _TRANSFERS):
        return None
    admitted = "" if part.event in _TRANSFERS else patch.get("period.start") or ""
    return Move(place, (part.event == "A03" and patch["period.end"]) or _occurred(part), admitted, is_newest, cancels)
