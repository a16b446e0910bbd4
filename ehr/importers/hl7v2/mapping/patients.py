"""Maps PID, PD1 and NK1 to the Patient."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.codes import concepts, filled, flag, from_table, some
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import real_id
from ehr.importers.hl7v2.mapping.part import PatientPart, patch_of
from ehr.importers.hl7v2.message import Field, Segment
from ehr.importers.hl7v2.patches import Patch, identifier_slice
from ehr.metadata.people import differences, person_of

_CORE = "http://hl7.org/fhir/StructureDefinition/"
_MAIDEN_NAME, _RELIGION = f"{_CORE}patient-mothersMaidenName", f"{_CORE}patient-religion"
# Two forms of one element. A message that says only "yes" leaves the date or the number that is stored.
_MORE_EXACT = {"deceasedBoolean": "deceasedDateTime", "multipleBirthBoolean": "multipleBirthInteger"}
_RACE, _ETHNICITY = "urn:wardkey:hl7v2/race", "urn:wardkey:hl7v2/ethnic-group"


def map_patient(part: PatientPart, *, secondary: bool) -> None:
    pid, memory = part.segments[0], part.memory
    said = {
        "PD1-12": labels.protected(part.first("PD1")[12]),
        "PV1-16": labels.vip(part.first("PV1")[16]),
        "ARV": labels.restrictions(part.all("ARV")),
    }
    part.labels |= part.flags(memory, said, secondary=secondary)
    if not part.labels:
        memory.notes.pop("flagged", None)
    part.needs_flag = bool(part.labels) and "flagged" not in memory.notes
    patch = _demographics(part, pid) | _identifiers(part, pid)
    if relatives := part.all("NK1"):
        contacts = some(_contact(part, one) for one in relatives)
        patch |= patch_of(("contact", relatives[0][2], contacts)) if not contacts else {"contact": contacts}
    if memory.notes.get("present id", part.identity.key) != part.identity.key:
        return  # the message uses a number that has been replaced, so its demographics are out of date
    is_known, merges = "labels" in memory.lists, len(part.operations)
    is_same = all(memory.holds(name, value) for name, value in patch.items())
    then = partial(_finished, part, patch if secondary else {})
    part.patch({"resourceType": "Patient", "id": part.identity.key}, patch, pid, memory, secondary=secondary, then=then)
    # Nearly every message repeats its patient. Passing that over also leaves a correction at the front desk in place.
    if is_same and is_known and not (merges or part.needs_flag):
        part.operations.pop()


def _finished(part: PatientPart, secondary: Patch, patient: Resource) -> Resource:
    """A result is filed by record number alone, so the sender gets a notice if the name and birth date differ."""
    sent = filled(name=secondary.get("name"), birthDate=secondary.get("birthDate"))
    is_same = all(patient.get(name) == value for name, value in sent.items())
    if not is_same and len(traits := differences(person_of(patient, None), person_of(sent, None))) > 1:
        reason = f"filed by record number, though the chart has another {' and '.join(traits)}"
        part.message.notice(part.segments[0].at(5), reason)
    return {name: value for name, value in patient.items() if _MORE_EXACT.get(name) not in patient}


def _identifiers(part: PatientPart, pid: Segment) -> Patch:
    """An identifier that a message leaves out stays, since each system sends only those that it uses."""
    slices: dict[str, list[Element]] = defaultdict(list)
    listed = [one for field in (3, 2, 4) for one in pid[field].repetitions if real_id(one)]
    found = [_identifier(part, one) for one in listed]
    licence = pid[20].get(2) if pid[20].code == "DL" else pid[20].get()
    found += some([people.identifier(pid[19].get(), "SS"), people.identifier(licence, "DL")])
    secret = {one["value"] for one in found if identifier_slice(one) in ("SS", "DL")} - {part.number.value}
    for one in found:
        name = identifier_slice(one)
        # Senders repeat a national id without its type, and such a copy would be shown to everyone.
        if one not in slices[name] and (name in ("SS", "DL") or one["value"] not in secret):
            slices[name].append(one)
    deleted = {f"identifier/{name}": None for name, field in (("SS", 19), ("DL", 20)) if pid[field].is_null}
    return deleted | {f"identifier/{name}": own for name, own in slices.items() if own}


def _identifier(part: PatientPart, field: Field) -> Element:
    is_number = field.get() == part.number.value and people.authority_of(field[4]) in ("", part.number.authority)
    if is_number:
        return people.identifier(field.get(), people.type_of(field) or "MR", part.number.system)
    return people.extended_identifier(field)


def _demographics(part: PatientPart, pid: Segment) -> Patch:
    born, died = part.times.time(pid, 7, needed=True), part.times.time(pid, 29)
    order = int(pid[25].get()) if pid[25].get() in map(str, range(1, 13)) else None
    patch = patch_of(
        ("name", pid[5], _names(pid[5]) + _names(pid[9])),
        ("birthDate", pid[7], born[:10]),
        ("gender", pid[8], people.gender(pid[8]) if pid[8].get() else ""),
        ("address", pid[11], some(map(people.address, pid[11].repetitions))),
        ("telecom/home", pid[13], _telecom(pid[13], "home")),
        ("telecom/work", pid[14], _telecom(pid[14], "work")),
        ("communication", pid[15], [{"language": one} for one in concepts(pid[15])]),
        ("maritalStatus", pid[16], from_table(pid[16], "0002")),
        _extension(_MAIDEN_NAME, pid[6], "String", some([pid[6][1].get()])),
        _extension(_RACE, pid[10], "CodeableConcept", concepts(pid[10])),
        _extension(_RELIGION, pid[17], "CodeableConcept", concepts(pid[17])),
        _extension(_ETHNICITY, pid[22], "CodeableConcept", concepts(pid[22])),
    )
    if "birthDate" in patch:
        birth_time = {"extension": [{"url": f"{_CORE}patient-birthTime", "valueDateTime": born}]}
        patch["_birthDate"] = birth_time if "T" in born and "T00:00:00" not in born else None
    if died or pid[29].is_null or pid[30].is_null or flag(pid[30]) is False:
        patch |= {"deceasedDateTime": died or None, "deceasedBoolean": None if died else flag(pid[30])}
    elif flag(pid[30]):
        patch["deceasedBoolean"] = True
    if flag(pid[24]) is not None or pid[24].is_null:
        patch["multipleBirthBoolean"] = flag(pid[24])
        patch |= filled(multipleBirthInteger=order) if flag(pid[24]) else {"multipleBirthInteger": None}
    return patch


def _extension(url: str, field: Field, datatype: str, values: Sequence[object]) -> tuple[str, Field, list[Element]]:
    return f"extension/{url}", field, [{"url": url, f"value{datatype}": value} for value in values]


def _names(field: Field) -> list[Element]:
    return some(map(people.name, field.repetitions))


def _telecom(field: Field, use: str) -> list[Element]:
    return [point for one in field.repetitions for point in people.telecom(one, use)]


def _contact(part: PatientPart, nk1: Segment) -> Element | None:
    organisation = nk1[13].get()
    reachable = filled(
        name=next(iter(_names(nk1[2])), filled(text=organisation)),
        telecom=_telecom(nk1[5], "home") + _telecom(nk1[6], "work"),
        address=people.address(nk1[4]),
    )
    return reachable and reachable | filled(
        relationship=some([from_table(nk1[3], "0063"), from_table(nk1[7], "0131")]),
        gender=people.gender(nk1[15]) if nk1[15].get() else "",
        period=part.times.period(part.times.date(nk1, 8), part.times.date(nk1, 9)),
    )
