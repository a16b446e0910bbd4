"""MDM: a document (TXA) as a DocumentReference, with its edits, addenda, replacements and cancellation."""

from ehr.fhir.elements import Element
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.attachments import attachments, text_attachment
from ehr.importers.hl7v2.datatypes.codes import filled, from_table, some
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of
from ehr.importers.hl7v2.mapping.part import OLDER, PatientPart, patch_of
from ehr.importers.hl7v2.mapping.results.observations import Result, comments, notes_after, prose_of, results_in
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Field, Segment
from ehr.importers.hl7v2.patches import Patch

_ADDENDA, _EDITS, _REPLACEMENTS, _CANCELLATION = ("T05", "T06"), ("T07", "T08"), ("T09", "T10"), "T11"
_AUTHENTICATED = ("AU", "LA")  # of table 0271
_CANCELLED, _OBSOLETE = ("CA", "DE"), "OB"  # of table 0273
_AWAITED = "awaited"  # the slice of `content` that stands in for a document whose text has not come


def map_document(part: PatientPart) -> None:
    txa = part.first("TXA")
    if not (key := _key(part, txa[12]) or (txa[16].get() and part.own_key("file", txa[16].get()))):
        where = txa.at(12) if txa else txa.at()
        raise BadMessage(where, "a document needs its number, by which later messages find it", Condition.MISSING)
    memory, parent = part.recall(key), _key(part, txa[13])
    is_cancelled = part.event == _CANCELLATION or txa[19].code in _CANCELLED
    if not part.claims(memory, txa, deletes=is_cancelled):
        return
    is_newest = memory.accepts("cancelled", is_cancelled, part.when)
    if not is_newest and "is cancelled" in memory.notes:
        part.message.notice(txa.at(), OLDER)
        return
    if is_newest:
        memory.notes = {name: note for name, note in memory.notes.items() if name != "is cancelled"}
        memory.notes |= filled(**{"is cancelled": "yes" if is_cancelled else ""})
    results = [one for one in results_in(part.segments) if one.kept]
    flags = {"TXA-18": labels.confidentiality(txa[18]), "ORC-28": labels.confidentiality(part.first("ORC")[28])}
    labelled = part.flags(memory, flags).union(*(one.labels for one in results))
    patch = _details(part, txa) | _content(part, txa, memory, results, is_own_addendum=parent in ("", key))
    if txa[19].code == _OBSOLETE:
        memory.notes["is replaced"] = "yes"
    if parent and parent != key:
        relation = "appends" if part.event in _ADDENDA else "replaces" if part.event in _REPLACEMENTS else ""
        labelled |= _follow_parent(part, txa, parent, replaces=relation == "replaces" and not is_cancelled)
        patch |= filled(relatesTo=relation and [{"code": relation, "target": _reference(parent)}])
    always: Patch = {"status": "superseded" if "is replaced" in memory.notes else "current"}
    awaited = {"id": _AWAITED, "attachment": {"title": "The sender has announced this document without its content"}}
    always[f"content/{_AWAITED}"] = None if memory.lists.get("content") else [awaited]
    blank = {"resourceType": "DocumentReference", "id": key, "subject": part.subject}
    part.patch(blank, patch, txa, memory, always=always, labelled=labelled, withdrawn=is_cancelled)
    memory.notes["is stored"] = "yes"


def _key(part: PatientPart, number: Field) -> str:
    """Some senders put the number in a later component of the EI."""
    value = next(filter(None, (number.get(component) for component in (1, 3, 2))), "")
    return value and key_of(part.sender.name, "document", value, part.context.default.authority)


def _reference(key: str) -> Element:
    return {"reference": f"DocumentReference/{key}"}


def _follow_parent(part: PatientPart, txa: Segment, parent: str, *, replaces: bool) -> set[str]:
    """Marks the parent as replaced, even if it has yet to come. Returns its labels, which what follows it takes too."""
    memory = part.recall(parent)
    if memory.notes["patient"] != part.origin:
        part.message.notice(txa.at(13), "the parent document was sent under another record number, and stays as it is")
        return set()
    if replaces:
        memory.notes["is replaced"] = "yes"
        if "is stored" in memory.notes and "is cancelled" not in memory.notes:
            part.amend("DocumentReference", parent, {"status": "superseded"}, txa, subject=part.subject)
    return part.flags(memory, {})


def _details(part: PatientPart, txa: Segment) -> Patch:
    times, is_signed = part.times, txa[17].code in _AUTHENTICATED
    status = "preliminary" if not is_signed else "amended" if part.event in _EDITS else "final"
    number = people.entity_identifier(txa[12]) or people.identifier(txa[12].get(3))
    return patch_of(
        ("masterIdentifier", txa[12], number),
        ("docStatus", txa[17], status if txa[17].get() else ""),
        ("type", txa[2], from_table(txa[2], "0270")),
        ("date", txa[6], times.instant(txa, 6) or times.instant(txa, 4) or times.instant(txa, 7)),
        ("author", txa[9], part.practitioners(txa, 9) or part.practitioners(txa, 5)),
        ("authenticator", txa[22], next(iter(part.practitioners(txa, 22)), None)),
        ("description", txa[25], txa[25].get()),
        ("context.encounter", txa[1], some([part.encounter])),
        ("context.period.start", txa[4], times.time(txa, 4)),
    )


def _content(part: PatientPart, txa: Segment, memory: Memory, results: list[Result], *, is_own_addendum: bool) -> Patch:
    """A message that has content has all of it, unless it adds to a document under that document's own number."""
    notes = notes_after(part.segments, "TXA")
    text = "\n\n".join(some([prose_of([one for one in results if not one.is_file]), comments(notes)]))
    files = [file for one in results if one.is_file for file in attachments(one.kept)]
    if not (found := some([text_attachment(text, txa[25].get() or txa[2].get(2)), *files])):
        return {}
    name = key_of("addendum", text, len(files)) if is_own_addendum and part.event in _ADDENDA else "body"
    names = memory.lists.setdefault("content", [])
    names += [name] * (name not in names)
    return {f"content/{name}": [{"id": f"{name}.{at}", "attachment": one} for at, one in enumerate(found, 1)]}
