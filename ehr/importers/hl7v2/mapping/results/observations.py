"""OBX and its NTEs: one result, which may take several segments, as an Observation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.fhir.status import IN_ERROR
from ehr.fhir.systems import HL7
from ehr.importers.hl7v2.datatypes.attachments import FILE_TYPES
from ehr.importers.hl7v2.datatypes.codes import concept, concepts, filled, name_of, some, term
from ehr.importers.hl7v2.datatypes.values import TEXT_TYPES, reference_range, unit_of, value_of
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of
from ehr.importers.hl7v2.mapping.part import OLDER, PatientPart, grouped
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Segment

# Longer text is prose. It is stored as a note, which gets a note's protection, and not as a value.
LONGEST_VALUE = 200

# HL7 table 0085.
_STATUSES = {
    **dict.fromkeys("FUV", "final"),
    **dict.fromkeys("PRS", "preliminary"),
    **dict.fromkeys("IO", "registered"),
    **dict.fromkeys("AB", "amended"),
    **dict.fromkeys("XN", "cancelled"),
    **dict.fromkeys("DW", IN_ERROR),
    "C": "corrected",
}
_FLAGS = frozenset({
    "L", "H", "LL", "HH", "LU", "HU", "<", ">", "N", "A", "AA", "U", "D", "B", "W", "S", "R", "I", "MS", "VS",
    "NS", "SDD", "POS", "NEG", "IND", "DET", "ND", "RR", "WR", "NR", "AC",
})  # fmt: skip
_VITAL_SIGNS = frozenset({
    "8867-4", "9279-1", "8310-5", "8302-2", "29463-7", "3141-9", "39156-5", "8480-6", "8462-4", "2708-6",
    "59408-5",
})  # fmt: skip


class Result:
    """It has more than one OBX if they are lines of text, or the pieces of a file."""

    def __init__(self, name: str, segments: list[Segment], notes: list[Segment]) -> None:
        self.name = name  # tells it from the others of its order, and is the same in a correction
        self.segments, self.notes, self.obx, self.type = segments, notes, segments[0], segments[0][2].code
        self.is_file, self.is_text = self.type in FILE_TYPES, self.type in TEXT_TYPES
        self.kept = [one for one in segments if _STATUSES.get(one[11].code) != IN_ERROR]
        self.status = _STATUSES.get(self.kept[0][11].code, "") if self.kept else IN_ERROR
        self.text = "\n".join(one[5].text for one in self.kept).strip("\n") if self.is_text else ""
        self.labels = [label for one in segments for label in labels.release(one)]


def results_in(segments: Iterable[Segment]) -> Iterator[Result]:
    seen = Counter[str]()
    groups = (group for group in grouped(segments, "OBX", "NTE", "PRT") if group[0])
    for _, run in groupby(groups, _run):
        together = [segment for group in run for segment in group]
        name = f"{name_of(together[0][3])}/{together[0][4].raw}"
        seen[name] += 1
        obx, notes = ([one for one in together if one.name == wanted] for wanted in ("OBX", "NTE"))
        yield Result(f"{name}/{seen[name]}", obx, notes)


def _run(group: list[Segment]) -> object:
    """Segments in a row for which this is equal are one result. Some senders number the lines of a text in OBX-4."""
    obx = group[0]
    type_ = obx[2].code
    if type_ in ("TX", "FT", "ED"):
        return type_ == "ED", obx[3].get(), obx[3].get(2)
    return (obx[3].get(), obx[3].get(2), obx[4].raw) if type_ == "ST" and not obx[6] else obx


def notes_after(segments: Iterable[Segment], head: str, *between: str) -> list[Segment]:
    return [one for group in grouped(segments, head, "NTE", "PRT", *between) for one in group if one.name == "NTE"]


def comments(notes: Iterable[Segment]) -> str:
    """Senders wrap one comment over several NTE segments, so they are the lines of one text."""
    return "\n".join(one[3].text for one in notes).strip()


def prose_of(results: Sequence[Result]) -> str:
    """Results as the sections of a document, each with its comments, and under its heading if there are several."""
    has_headings = len({(one.obx[3].get(), one.obx[3].get(2)) for one in results}) > 1
    sections = []
    for one in results:
        value, heading = one.obx[5], one.obx[3].get(2) if has_headings else ""
        words = one.text if one.is_text else " ".join(some([value.get(2) or value.get(), one.obx[6].get()]))
        sections.append("\n".join(some([heading and words and f"{heading}:", words, comments(one.notes)])))
    return "\n".join(sections)


def observation(part: PatientPart, key: str, result: Result, status: str, **from_order: object) -> Resource:
    """`status` and `from_order` are for what the OBX doesn't say itself."""
    obx, times = result.obx, part.times
    if not (code := concept(obx[3]) or (result.is_text and from_order.get("code"))):
        raise BadMessage(obx.at(3), "it doesn't say what was observed", Condition.MISSING)
    status, text = result.status or status, result.text
    is_prose = len(text) > LONGEST_VALUE
    value = {} if is_prose else filled(valueString=text.strip()) if len(result.segments) > 1 else value_of(obx, times)
    reason = "" if value or is_prose else "not-performed" if status == "cancelled" else "unknown"
    note = "\n\n".join(filter(None, [text if is_prose else "", comments(result.notes)]))
    own = filled(
        status=status,
        category=[term("observation-category", "vital-signs")] if obx[3].get() in _VITAL_SIGNS else [],
        code=code,
        subject=part.subject,
        encounter=part.encounter,
        effectiveDateTime=times.time(obx, 14, needed=True),
        performer=part.practitioners(obx, 16),
        dataAbsentReason=term("data-absent-reason", reason),
        interpretation=_interpretations(obx),
        note=[{"text": note}] if note else [],
        bodySite=concept(obx[20]),
        method=concept(obx[17]),
        referenceRange=reference_range(obx[7], unit_of(obx[6])),
    )
    return {"resourceType": "Observation", "id": key} | filled(**from_order) | own | value


def _interpretations(obx: Segment) -> list[Element]:
    flags = obx[8].repetitions
    if all(one.get() in _FLAGS for one in flags):
        return [term("v3-ObservationInterpretation", one.get()) for one in flags]
    return concepts(obx[8], f"{HL7}v2-0078")


def map_loose_results(
    part: PatientPart, segments: Iterable[Segment], memory: Memory, scope: str, **from_order: object
) -> None:
    """Results that belong to no order, such as a weight on admission. Each later message may repeat them."""
    for result in results_in(segments):
        if result.is_file:
            part.message.notice(result.obx.at(5), "left out: a document is stored from an ORU or an MDM message")
            continue
        key = key_of(part.sender.name, scope, result.name, result.obx[14].get())
        if not memory.accepts(key, None, part.when):
            part.message.notice(result.obx.at(), OLDER)
            continue
        made = observation(part, key, result, "unknown", **from_order)
        part.put(made, result.obx, labelled=result.labels, withdrawn=not result.kept, movable=False)
