"""Chooses the segments that are read from a message, by its type and event."""

import re
from collections.abc import Callable, Iterator

from ehr.importers.hl7v2.datatypes.times import Times
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import documents, identification, patients, problems, visits
from ehr.importers.hl7v2.mapping.coverage import map_coverage
from ehr.importers.hl7v2.mapping.numbers import default_number, record_numbers
from ehr.importers.hl7v2.mapping.part import History, MessageContext, PatientPart
from ehr.importers.hl7v2.mapping.results.observations import map_loose_results
from ehr.importers.hl7v2.mapping.results.reports import map_results
from ehr.importers.hl7v2.mapping.vaccines import map_vaccines
from ehr.importers.hl7v2.mapping.visit_numbers import cited_visit, visit_key, visit_of_event
from ehr.importers.hl7v2.memory import MessageTime
from ehr.importers.hl7v2.message import Message, Segment, absent
from ehr.importers.hl7v2.senders import Sender

MOST_PATIENTS = 100  # in one message

_OF_A_VISIT = frozenset(visits.STATUSES) | {
    "A08", "A09", "A10", "A12", "A15", "A16", "A23", "A25", "A26", "A32", "A33", "A45", "A50", "A54",
    "A55", "A61", "A62",
}  # fmt: skip
_OF_A_PERSON = frozenset({"A28", "A31", "A60"}) | identification.MERGES
_CLINICAL: dict[str, Callable[[PatientPart], None]] = {
    "ORU": map_results,
    "OUL": map_results,
    "MDM": documents.map_document,
    "VXU": map_vaccines,
}
_OF_NO_PATIENT = re.compile(r"ADT A20|(MFN|NMD) .*")  # a bed's state, a master file, a heartbeat
_ANSWER_OR_QUERY = re.compile(r"ACK|Q[A-Z]{2}|VXQ")
_TYPE, _VERSION = re.compile(r"[A-Z][A-Z0-9]{2}"), re.compile(r"(V?2(\.\d+)*.*)?")
_UNREAD = {
    "A29": "a feed erases nobody, so the chart stays; a privacy officer can erase it",
    "A45": "the first visit is moved; its results and documents move when they are sent again",
}


def map_message(message: Message, sender: Sender, history: History, now: int) -> list[PatientPart]:
    """Raises `BadMessage`. What it leaves out is in the message's notices."""
    context = _context_of(message, sender, history, now)
    parts = []
    for segments in _by_patient(context):
        parts.append(part := identification.open_part(context, segments))
        patients.map_patient(part, secondary=context.type in _CLINICAL)
        if context.type in _CLINICAL:
            _map_clinical(part)
        elif context.type == "ADT" and context.event in _OF_A_VISIT | _OF_A_PERSON:
            _map_adt(part)
        else:
            message.notice(message.header.at(9), "Wardkey does not read this event, and has updated the patient only")
        if context.type == "ADT" and context.event in _UNREAD and (context.event == "A29" or part.first("MRG")[1]):
            message.notice(message.header.at(9), _UNREAD[context.event])
    return parts


def names_to_prefetch(message: Message, sender: Sender) -> list[str]:
    """The names under which the message's first patient and visit are remembered, if they are."""
    default = default_number(message.header, sender.settings.authority)
    try:
        number = record_numbers(message.first("PID"), identification.PID_NUMBERS, default)[0]
    except BadMessage:
        return []  # `map_message` reports it
    return [number.key, visit_key(message.first("PV1")[19], "VN", number)]


def _context_of(message: Message, sender: Sender, history: History, now: int) -> MessageContext:
    header, evn = message.header, message.first("EVN")
    type_, _, event = header[9].code.partition("_")
    if not _TYPE.fullmatch(type_) or _ANSWER_OR_QUERY.fullmatch(type_):
        reason = (
            "Wardkey takes messages about patients, such as ADT, ORU, MDM and VXU"
            if type_
            else "it has no message type"
        )
        raise BadMessage(header.at(9), reason, Condition.MESSAGE_TYPE)
    if not _VERSION.fullmatch(header[12].code):
        raise BadMessage(header.at(12), "Wardkey reads versions 2.3 to 2.8", Condition.VERSION)
    event = header[9].get(2).upper() or event or evn[1].code
    times = Times(message, sender.zone, now)
    when = MessageTime.of(times.sent, now).recorded_at(times.read(evn, 2))
    default = default_number(header, sender.settings.authority)
    return MessageContext(message, type_, event, times, when, sender, history, default)


def _by_patient(context: MessageContext) -> Iterator[list[Segment]]:
    message, groups = context.message, list[list[Segment]]()
    for segment in message.segments:
        if segment.name == "PID":
            groups.append([])
        if groups:
            groups[-1].append(segment)
    if len(groups) > MOST_PATIENTS:
        reason = f"a message may be about {MOST_PATIENTS} patients"
        raise BadMessage(groups[MOST_PATIENTS][0].at(), reason, Condition.TOO_LONG)
    if len(groups) == 1:  # there is no doubt whose they are, so segments may come in any order
        groups[0][1:1] = message.segments[1 : -len(groups[0])]
    if not groups and _OF_NO_PATIENT.fullmatch(f"{context.type} {context.event}"):
        message.notice(message.header.at(9), "the message is about no patient, and nothing of it is stored")
    elif not groups and (context.type == "ADT" or context.type in _CLINICAL):
        raise BadMessage(
            absent("PID").at(), "the segment is missing, so the message names no patient", Condition.SEGMENT
        )
    elif not groups:
        reason = "Wardkey does not read this type of message, and it has no PID segment"
        raise BadMessage(message.header.at(9), reason, Condition.MESSAGE_TYPE)
    return iter(groups)


def _map_adt(part: PatientPart) -> None:
    problems.map_allergies(part)
    map_coverage(part)
    is_of_visit = part.event in _OF_A_VISIT and part.first("PV1") and part.first("PV1")[2].code != "N"
    visit = visit_of_event(part) if is_of_visit else None
    if visit is None and part.event in visits.STATUSES and not part.first("PV1"):
        raise BadMessage(absent("PV1").at(), "the segment is missing, and this event is of a visit", Condition.SEGMENT)
    if visit is None:
        problems.map_diagnoses(part, part.memory, "")
    elif not visits.map_visit(part, visit):
        return
    memory, scope = (visit.memory, visit.key) if visit else (part.memory, "")
    problems.map_procedures(part, memory, scope)
    map_loose_results(part, part.segments, memory, scope or part.origin)


def _map_clinical(part: PatientPart) -> None:
    if visit := cited_visit(part):
        visits.cite_visit(part, visit)
    _CLINICAL[part.context.type](part)
