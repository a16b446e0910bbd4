"""VXU: each dose (RXA) as an Immunization, with its route, comments and observations."""

from collections import Counter

from ehr.fhir.codec import Resource
from ehr.fhir.systems import CVX
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.codes import concept, filled, from_table, name_of, some
from ehr.importers.hl7v2.datatypes.values import number, unit_of
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of, real_id
from ehr.importers.hl7v2.mapping.part import OLDER, PatientPart
from ehr.importers.hl7v2.mapping.results.observations import map_loose_results
from ehr.importers.hl7v2.mapping.results.orders import orders_in
from ehr.importers.hl7v2.message import Segment, absent

# What the CDC's guide has senders write where there is no order number, no known amount and no vaccine.
_NO_NUMBER, _NO_AMOUNT, _NO_VACCINE = "9999", 999, "998"
_NOT_GIVEN = ("RE", "NA")


def map_vaccines(part: PatientPart) -> None:
    before, orders = orders_in(part, "RXA")
    map_loose_results(part, before, part.memory, part.origin)
    seen, doses = Counter[str](), {}
    for orc, segments in orders:
        rxa = segments[0]
        if not name_of(rxa[5]):
            raise BadMessage(rxa.at(5), "it doesn't say which vaccine", Condition.MISSING)
        filler = "" if real_id(orc[3]) == _NO_NUMBER else real_id(orc[3])
        name = part.own_key("dose", name_of(rxa[5]), filler or rxa[3].get()[:8])
        seen[name] += rxa[21].code != "D"  # a deletion and then an addition correct one dose
        doses[key_of(name, max(seen[name], 1))] = orc, segments
    for key, (orc, segments) in doses.items():
        rxa = segments[0]
        given, deletes = part.times.time(rxa, 3, needed=True), rxa[21].code == "D"
        if rxa[5].get() == _NO_VACCINE:
            map_loose_results(part, segments, part.memory, key, effectiveDateTime=given)
        elif not part.memory.accepts(key, None, part.when):
            part.message.notice(rxa.at(), OLDER)
        else:
            labelled = labels.confidentiality(orc[28]) or ()
            made = _immunization(part, key, orc, segments, given)
            dose = part.put(made, rxa, labelled=labelled, withdrawn=deletes, movable=False)
            if not deletes:
                map_loose_results(part, segments, part.memory, key, partOf=[dose], effectiveDateTime=given)


def _immunization(part: PatientPart, key: str, orc: Segment, segments: list[Segment], given: str) -> Resource:
    rxa, rxr = segments[0], next((one for one in segments if one.name == "RXR"), absent("RXR"))
    amount, source, expires = number(rxa[6].get()), rxa[9].get(), part.times.date(rxa, 16)
    maker = rxa[17].get(2) or rxa[17].get()
    made_by = {"resourceType": "Organization", "id": key_of("maker", rxa[17].get(), maker), "name": maker}
    return filled(
        resourceType="Immunization",
        id=key,
        identifier=some([people.entity_identifier(orc[3], "FILL") if orc[3].get() != _NO_NUMBER else None]),
        status="not-done" if rxa[20].code in _NOT_GIVEN or (rxa[18].get() and not rxa[20]) else "completed",
        statusReason=concept(rxa[18]),
        vaccineCode=concept(rxa[5], CVX if rxa[5].get().isdecimal() and len(rxa[5].get()) <= 3 else ""),
        patient=part.subject,
        encounter=part.encounter,
        occurrenceDateTime=given,
        occurrenceString="" if given else "unknown",
        primarySource=source == "00" if len(source) == 2 and source.isdecimal() else None,
        manufacturer=part.in_directory(made_by, rxa) if maker else None,
        lotNumber=rxa[15].get(),
        expirationDate=expires,
        site=from_table(rxr[2], "0163"),
        route=from_table(rxr[1], "0162"),
        doseQuantity=None if amount in (None, _NO_AMOUNT) else {"value": amount} | unit_of(rxa[7]),
        performer=[{"actor": one} for one in part.practitioners(rxa, 10)],
        isSubpotent=True if rxa[20].code == "PA" else None,
    )
