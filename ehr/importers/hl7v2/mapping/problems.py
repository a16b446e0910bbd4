"""AL1, IAM, DG1 and PR1: allergies, diagnoses and procedures.

A list of segments is all that its sender holds, unless its segments say what to add and delete.
"""

from collections.abc import Callable

from ehr.fhir.codec import Resource
from ehr.importers.hl7v2.datatypes.codes import concept, concepts, filled, from_table, name_of, some, system_of, term
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of, real_id
from ehr.importers.hl7v2.mapping.part import OLDER, PatientPart
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Segment
from ehr.importers.hl7v2.patches import Patch

_CATEGORIES = {
    **dict.fromkeys(("DA", "DRUG", "MEDICATION"), "medication"),
    **dict.fromkeys(("FA", "FOOD"), "food"),
    **dict.fromkeys(("EA", "AA", "PA", "LA"), "environment"),
}
_SEVERITIES = {
    "SV": "severe",
    "MO": "moderate",
    "MI": "mild",
    "SEVERE": "severe",
    "MODERATE": "moderate",
    "MILD": "mild",
}
_VERIFICATIONS = {"C": "confirmed", "U": "unconfirmed", "P": "unconfirmed", "S": "unconfirmed", "D": "unconfirmed"}
_INACTIVE = {"clinicalStatus": term("allergyintolerance-clinical", "inactive")}
_DIAGNOSIS_USES = {"A": ("AD", "Admission diagnosis"), "F": ("DD", "Discharge diagnosis")}
_DIAGNOSIS_STATES = {"A": "provisional", "W": "provisional", "F": "confirmed"}


def map_allergies(part: PatientPart) -> None:
    """An allergy that a later list leaves out stays in the chart as inactive. Only a deletion withdraws one."""
    if listed := part.all("AL1"):
        found = {part.own_key("allergy", name_of(one[3])): one for one in listed if name_of(one[3])}
        _require_codes(listed, 3, 5)
        is_a_list = found or listed[0][3].is_null
        if is_a_list and (dropped := part.replace_list(part.memory, "allergies", found, listed[0])) is not None:
            for key, al1 in found.items():
                part.put(_allergy(part, key, al1) | filled(recordedDate=part.times.time(al1, 6)), al1, movable=False)
            for key in dropped:
                part.amend("AllergyIntolerance", key, _INACTIVE, listed[0], patient=part.subject)
    # The last segment for an allergy counts, so a deletion followed by an addition corrects it.
    for iam in {name_of(one[3]) or one[7].get(): one for one in part.all("IAM")}.values():
        _map_change_of_allergy(part, iam)


def _map_change_of_allergy(part: PatientPart, iam: Segment) -> None:
    # An allergy has one id, whether AL1 or IAM brought it, and a deletion may give only the sender's own number.
    known = f"allergy {real_id(iam[7])} of {part.sender.name}"
    key = part.memory.notes.get(known) or part.own_key("allergy", name_of(iam[3]))
    deletes = iam[6].code == "D" or iam[17].code == "E"
    if not (name_of(iam[3]) or (deletes and known in part.memory.notes)):
        _require_codes([iam], 3, 5, 6)
        return
    if real_id(iam[7]):
        part.memory.notes[known] = key
    if not part.memory.accepts(key, None, part.when):
        part.message.notice(iam.at(), OLDER)
        return
    if deletes:
        name = f"allergies of {part.sender.name}"
        part.memory.lists[name] = [one for one in part.memory.lists.get(name, ()) if one != key]
        part.delete("AllergyIntolerance", key, iam)
        return
    more = filled(
        verificationStatus=term("allergyintolerance-verification", _VERIFICATIONS.get(iam[17].code)),
        onsetDateTime=part.times.time(iam, 11),
        recordedDate=part.times.time(iam, 13),
    )
    part.put(_allergy(part, key, iam) | more | (_INACTIVE if iam[17].code == "I" else {}), iam, movable=False)


def _allergy(part: PatientPart, key: str, segment: Segment) -> Resource:
    """AL1 and IAM agree in their first five fields."""
    severity, signs = _SEVERITIES.get(segment[4].code), concepts(segment[5])
    reaction = filled(manifestation=signs or [term("v3-NullFlavor", "UNK")], severity=severity)
    return filled(
        resourceType="AllergyIntolerance",
        id=key,
        clinicalStatus=term("allergyintolerance-clinical", "active"),
        category=some([_CATEGORIES.get(segment[2].code)]),
        criticality={"severe": "high", "mild": "low"}.get(severity or ""),
        code=concept(segment[3]),
        patient=part.subject,
        reaction=[reaction] if signs or severity else [],
    )


def _require_codes(segments: list[Segment], code: int, *others: int) -> None:
    """Senders often send empty segments. One that has details but no code is refused, or it would be lost."""
    for one in segments:
        if not name_of(one[code]) and not one[code].is_null and any(one[field].get() for field in others):
            raise BadMessage(one.at(code), "it has neither a code nor a name", Condition.MISSING)


def map_diagnoses(part: PatientPart, memory: Memory, visit: str) -> Patch:
    """Returns what the Encounter says of them. The admitting and the primary diagnosis are the visit's reasons."""
    found = _listed(part, memory, visit, "DG1", 21, _condition)
    if found is None:
        return {}
    for key, dg1 in found.items():
        memory.notes[f"diagnosis {key}"] = f"{dg1[6].code}/{dg1[15].get()}"
    listed, reasons = [], []
    for key in memory.lists.get(f"DG1 of {part.sender.name}", ()):
        type_, _, rank = memory.notes[f"diagnosis {key}"].rpartition("/")
        condition, is_ranked = {"reference": f"Condition/{key}"}, rank in map(str, range(1, 100))
        use = term("diagnosis-role", *_DIAGNOSIS_USES.get(type_, ("", "")))
        listed.append(filled(condition=condition, use=use, rank=int(rank) if is_ranked else None))
        if type_ == "A" or rank == "1" or (len(listed) == 1 and not is_ranked):
            reasons.append(condition)
    return {"diagnosis": listed or None, "reasonReference": reasons or None}


def map_procedures(part: PatientPart, memory: Memory, visit: str) -> None:
    _listed(part, memory, visit, "PR1", 20, _procedure)


def _listed(
    part: PatientPart,
    memory: Memory,
    visit: str,
    name: str,
    action: int,
    make: Callable[[PatientPart, str, Segment], Resource],
) -> dict[str, Segment] | None:
    """Stores the DG1s or PR1s of a visit, or of no visit. Returns those that it stored, or None if it lists none."""
    segments, type_ = part.all(name), "Condition" if name == "DG1" else "Procedure"
    coded = [one for one in segments if name_of(one[3]) or one[4].get()]
    if not (coded or any(one[3].is_null for one in segments)):
        return None
    scope = visit or part.origin

    def key_for(segment: Segment) -> str:
        performed = segment[5].get() if name == "PR1" else ""
        return key_of(part.sender.name, scope, name, name_of(segment[3]) or segment[4].code, performed)

    keyed = {key_for(one): one for one in reversed(coded)}
    found = {key: one for key, one in reversed(keyed.items()) if one[action].code != "D"}
    keys = list(found)
    if not visit or any(one[action] for one in coded):
        earlier = memory.lists.get(f"{name} of {part.sender.name}", ())
        keys = list(dict.fromkeys([*(key for key in earlier if key in found or key not in keyed), *found]))
    if (dropped := part.replace_list(memory, name, keys, segments[0])) is None:
        return None
    for key, one in found.items():
        labelled = labels.protected(one[18]) if name == "DG1" else None
        part.put(make(part, key, one), one, labelled=labelled or (), movable=bool(visit))
    for key in dropped:
        part.delete(type_, key, segments[0])
    return found


def _condition(part: PatientPart, key: str, dg1: Segment) -> Resource:
    return filled(
        resourceType="Condition",
        id=key,
        clinicalStatus=term("condition-clinical", "active"),
        verificationStatus=term("condition-ver-status", _DIAGNOSIS_STATES.get(dg1[6].code)),
        category=[term("condition-category", "encounter-diagnosis" if part.encounter else "problem-list-item")],
        code=concept(dg1[3], system_of(dg1[2].get()), dg1[4].get()),
        subject=part.subject,
        encounter=part.encounter,
        onsetDateTime=part.times.time(dg1, 5),
        recordedDate=part.times.time(dg1, 19),
        asserter=next(iter(part.practitioners(dg1, 16)), None),
    )


def _procedure(part: PatientPart, key: str, pr1: Segment) -> Resource:
    return filled(
        resourceType="Procedure",
        id=key,
        status="completed" if pr1[5] else "unknown",
        category=from_table(pr1[6], "0230"),
        code=concept(pr1[3], system_of(pr1[2].get()), pr1[4].get()),
        subject=part.subject,
        encounter=part.encounter,
        performedDateTime=part.times.time(pr1, 5),
        performer=[{"actor": one} for field in (11, 12) for one in part.practitioners(pr1, field)],
        reasonCode=concepts(pr1[15]),
    )
