"""Applies a note's correction or retraction to its copy, where a source sent it as a document and as a report."""

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, first, text
from ehr.fhir.status import in_error, is_in_error, reason_for_error
from ehr.gate.dependents.dependents import Dependents
from ehr.metadata.records import RecordMetadata, Version

_OTHER = {"DocumentReference": "DiagnosticReport", "DiagnosticReport": "DocumentReference"}
_DAY = 86_400_000
_NO_REASON = "The note that it repeats was entered in error"


def follow(dependents: Dependents) -> None:
    edit = dependents.edit
    for before, after, by_source in list(dependents.changed(*_OTHER)):
        if before is None or by_source or after.id not in edit.written:
            continue
        old, new = edit.content(before), edit.content(after)
        is_gone = after.withdrawn or is_in_error(new)
        if is_in_error(old) or not _texts(old) or (not is_gone and _texts(old) == _texts(new)):
            continue
        for other in dependents.stored(_OTHER[after.type]):
            is_beside = other.id not in edit.written and _is_of_one_occasion(before, other)
            if is_beside and not is_in_error(copy := edit.content(other)) and _texts(copy) == _texts(old):
                _follow(dependents, other, copy, None if is_gone else new, after.versions[-1], reason_for_error(new))


def _is_of_one_occasion(one: RecordMetadata, other: RecordMetadata) -> bool:
    """Two reports can both say no more than "Normal", so outside an encounter their dates must agree."""
    starts = [start for record in (one, other) if record.dates and (start := record.dates[0]) is not None]
    is_near = bool(one.encounters) or max(starts, default=0) - min(starts, default=0) < _DAY
    return one.encounters == other.encounters and is_near


def _follow(
    dependents: Dependents, record: RecordMetadata, copy: Resource, note: Resource | None, like: Version, reason: str
) -> None:
    """Updates the copy. `note` is None if it was retracted. A report keeps its results and its conclusion."""
    says_more = bool(first(copy, "result", "conclusion"))
    if note is None and not says_more:
        return dependents.amend(record, in_error(copy, reason or _NO_REASON))
    files = [one for one in _attachments(note or {}) if "data" in one]
    if record.type == "DocumentReference":
        copy["content"] = [{"attachment": one} for one in files]
    else:
        copy["presentedForm"] = files
    if not files and not says_more:
        return dependents.amend(record, in_error(dependents.edit.content(record), _NO_REASON))
    content = {name: value for name, value in copy.items() if value != []}
    # Whoever labelled the new words has not seen the rest of such a report.
    return dependents.amend(
        record, content, labelled_like=Version(b"", 0, "", False) if says_more else replace(like, withdrawn=False)
    )


def _attachments(note: Resource) -> list[Element]:
    return elements(note, "content.attachment") + elements(note, "presentedForm")


def _texts(note: Resource) -> set[str]:
    return {data for one in _attachments(note) if (data := text(one, "data"))}
