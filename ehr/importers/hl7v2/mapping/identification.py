"""Finds the chart that a PID segment is about, and reads the merge or change of number in an MRG segment."""

from collections.abc import Sequence

from ehr.gate.source_lookups import NumberedPatient
from ehr.importers.hl7v2.faults import PatientErased
from ehr.importers.hl7v2.mapping.numbers import RecordNumber, record_numbers
from ehr.importers.hl7v2.mapping.part import SOURCE, ChartIdentity, MessageContext, PatientPart, place_of
from ehr.importers.hl7v2.message import Segment, absent
from ehr.importers.operations import Merge, Operation
from ehr.metadata.records import PORTAL

MERGES = frozenset({"A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47"})  # the last two change a number
PID_NUMBERS, MRG_NUMBERS = (3, 2, 4), (1, 4)  # the fields that may hold the record number, best first


def open_part(context: MessageContext, segments: Sequence[Segment]) -> PatientPart:
    """Finds the patient whom the segments are about. The part starts with the merge that they ask for, if any."""
    pid, mrg = segments[0], next((one for one in segments if one.name == "MRG"), absent("MRG"))
    number, *others = record_numbers(pid, PID_NUMBERS, context.default)
    born = context.times.date(pid, 7, needed=True)
    merges: list[Operation] = []
    # Some of these events are about an account or a visit alone, and leave the record number out.
    if context.type == "ADT" and context.event in MERGES and (mrg[1] or mrg[4] or not (mrg[3] or mrg[5])):
        identity, merges = _merged(context, number, born, mrg)
    else:
        identity = _find_chart(context, [number, *others], born)
    if not identity.exists and any(map(context.history.was_erased, others)):  # the gate checks the first number
        raise PatientErased(pid.at(3))
    notes = context.history.recall(number.key, identity).notes
    notes |= {"source": identity.source, "key": identity.key, "origin": identity.origin}
    part = PatientPart(context, segments, number, identity, context.history.recall(identity.origin, identity), merges)
    if not identity.exists:
        part.lookalikes = [
            one.chart for one in context.history.patients_numbered(number) if _is_alike(one, number, born)
        ]
    return part


def _find_chart(context: MessageContext, numbers: Sequence[RecordNumber], born: str) -> ChartIdentity:
    """The chart that earlier messages for one of the numbers went to, or whose Patient lists one of them.

    Failing that, it is the chart that has the first number with other leading zeros, and the same birth date.
    """
    new = ChartIdentity(SOURCE, numbers[0].key, numbers[0].key, exists=False)
    for number in numbers:
        if notes := context.history.recall(number.key, new).notes:
            return ChartIdentity(notes["source"], notes["key"], notes["origin"], exists=True)
        listing = [one for one in context.history.patients_numbered(number) if _lists(one, number)]
        if len({one.survivor for one in listing}) == 1:
            found = min(listing, key=lambda one: (one.chart != one.survivor, one.chart))
            return ChartIdentity(
                found.source, found.key, found.key if found.source == SOURCE else new.origin, exists=True
            )
    same_birth = (one for one in context.history.patients_numbered(numbers[0]) if born and one.born == born)
    padded = {one.survivor: other for one in same_birth for other in numbers[0].paddings if _has(one, other)}
    if len(padded) == 1 and (identity := _find_chart(context, list(padded.values()), born="")).exists:
        return identity
    return new


def _lists(patient: NumberedPatient, number: RecordNumber) -> bool:
    """A Patient that was registered in Wardkey has no id in any source, so no message can update it."""
    return bool(number.system) and patient.source != PORTAL and f"{number.system}|{number.value}" in patient.identifiers


def _has(patient: NumberedPatient, number: RecordNumber) -> bool:
    return (patient.source, patient.key) == (SOURCE, number.key) or _lists(patient, number)


def _is_alike(patient: NumberedPatient, number: RecordNumber, born: str) -> bool:
    """Whether a stored patient with these digits may be the one for whom a new chart is being opened."""
    if born and patient.born:
        return born == patient.born
    return any(_has(patient, other) for other in number.paddings)


def _merged(
    context: MessageContext, number: RecordNumber, born: str, mrg: Segment
) -> tuple[ChartIdentity, list[Operation]]:
    """If the surviving number has no chart, the old chart takes that number, and keeps what is remembered of it."""
    identity = _find_chart(context, [number], born)
    old = _find_chart(context, [former := record_numbers(mrg, MRG_NUMBERS, number)[0]], born)
    if not (identity.exists or old.exists) and context.history.was_erased(former):
        raise PatientErased(mrg.at(1))
    if old[:2] == identity[:2]:
        context.message.notice(mrg.at(1), "it is a number of the same chart, so nothing was merged")
        return identity, []
    if old.exists and not identity.exists:
        identity = identity._replace(source=old.source, origin=old.origin)
    is_late = False
    if old.exists and old.origin == identity.origin:
        context.history.recall(identity.origin, identity).notes["present id"] = identity.key
    elif old.exists:
        _carry_flags(context, old, identity)
        context.history.recall(identity.origin, identity).accepts(f"survived {old.origin}", None, context.when)
        opposite = context.history.recall(old.origin, old).stamps.get(f"survived {identity.origin}")
        is_late = opposite is not None and context.when.precedes(opposite)
    old_source = old.source if old.exists and old.source != identity.source else ""
    return identity, [Merge(old.key, identity.key, place_of(mrg), is_late, old_source)]


def _carry_flags(context: MessageContext, old: ChartIdentity, survivor: ChartIdentity) -> None:
    """A patient who was protected under either number stays protected."""
    lists = context.history.recall(survivor.origin, survivor).lists
    flags = context.history.recall(old.origin, old).lists.items()
    lists |= {name: sorted({*own, *lists.get(name, ())}) for name, own in flags if name.startswith("flag ") and own}
