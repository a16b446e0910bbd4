"""IN1: who insures the patient. A later list that leaves an insurer out cancels their coverage."""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.codes import filled, from_table, name_of, some, term
from ehr.importers.hl7v2.datatypes.values import currency_of, number
from ehr.importers.hl7v2.mapping.numbers import key_of, real_id
from ehr.importers.hl7v2.mapping.part import PatientPart
from ehr.importers.hl7v2.message import Segment

_RELATIONSHIPS = {"SEL": "self", "SELF": "self", "SPO": "spouse", "DOM": "common", "CHD": "child", "PAR": "parent"}
_UNKNOWN_PAYER = {"display": "Unknown"}


def map_coverage(part: PatientPart) -> None:
    segments = part.all("IN1")
    found = {
        part.own_key("coverage", real_id(one[3]) or one[4].code, name_of(one[2]), one[36].get()): one
        for one in segments
        if real_id(one[3]) or one[4].get() or name_of(one[2])
    }
    if not (found or any(one[field].is_null for one in segments for field in (2, 3, 4))):
        return
    if (dropped := part.replace_list(part.memory, "coverage", found, segments[0])) is None:
        return
    for order, (key, in1) in enumerate(found.items(), 1):
        part.put(_coverage(part, key, in1, order), in1, movable=False)
    for key in dropped:
        part.amend("Coverage", key, {"status": "cancelled"}, segments[0], beneficiary=part.subject)


def _coverage(part: PatientPart, key: str, in1: Segment, order: int) -> Resource:
    start, end = part.times.date(in1, 12, needed=True), part.times.date(in1, 13, needed=True)
    period = part.times.period(start, end)
    classes = {"plan": (in1[2].get(), in1[2].get(2)), "group": (in1[8].get(), in1[9].get())}
    relationship = term("subscriber-relationship", _RELATIONSHIPS.get(in1[17].code))
    coverage = filled(
        resourceType="Coverage",
        id=key,
        # Senders end a policy before its start to say that it never took effect.
        status="cancelled" if end and "end" not in period else "active",
        identifier=some([people.extended_identifier(in1[49], "MB")]),
        type=from_table(in1[15], "0086"),
        subscriberId=in1[36].get() or in1[49].get(),
        beneficiary=part.subject,
        relationship=relationship or from_table(in1[17], "0063"),
        period=period,
        payor=[_payer(part, in1)],
        order=order,
        costToBeneficiary=_deductible(in1),
    )
    listed = [
        filled(type=term("coverage-class", kind), value=value, name=name)
        for kind, (value, name) in classes.items()
        if value
    ]
    return coverage | {"class": listed} if listed else coverage


def _payer(part: PatientPart, in1: Segment) -> Element:
    id_, name = real_id(in1[3]), in1[4].get()
    if not (id_ or name):
        return _UNKNOWN_PAYER
    payer = filled(
        resourceType="Organization",
        id=key_of("payer", id_, name.upper()),
        identifier=[people.extended_identifier(in1[3])] if id_ else [],
        type=[term("organization-type", "ins")],
        name=name,
    )
    return part.in_directory(payer, in1)


def _deductible(in1: Segment) -> list[Element]:
    price = in1[37][1]
    if (value := number(price.get())) is None:
        return []
    money = filled(value=value, currency=currency_of(price))
    return [{"type": term("coverage-copay-type", "deductible"), "valueMoney": money}]
