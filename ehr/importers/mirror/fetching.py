"""Turns a server's answers into documents for the importer, and fetches the Binaries and Patients that they cite."""

import base64
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from ehr.fhir.binaries import as_stored, resource_address
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.references import attachments_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.importers.documents import JsonDocument, documents_of
from ehr.importers.mirror.client import Declined, PullError, Session, TooLarge, body_of
from ehr.importers.report import Remark, Report
from ehr.marks import drop_reference
from ehr.metadata.submissions import Place

LARGEST_FILE = 35 * 2**20  # which is what the largest record holds, in base64
_ABSENT = (403, 404, 410)


def parse(body: bytes, place: Place) -> Iterator[JsonDocument | Remark]:
    """A byte that is not UTF-8 is kept as a surrogate, so that the remark can name its line."""
    return documents_of(place, body.decode("utf-8-sig", "surrogateescape"))


def resource_in(body: bytes, what: str) -> Resource:
    """Raises `PullError` unless the body is one FHIR resource."""
    found = next(parse(body, Place()))
    if isinstance(found, Remark):
        raise PullError(f"the answer to {what} can't be read: {found.reason}")
    return found.resource


def document(resource: Resource) -> JsonDocument:
    """A remark about the document names its Type/id on the server, where an import's names a file."""
    drop_reference(resource)  # another Wardkey gives each copy a new one, which would make every copy a new version
    # As a document of its own, a file would not be withheld together with the record that cites it.
    resource = as_stored(resource)
    return JsonDocument(Place(f"{text(resource, 'resourceType')}/{text(resource, 'id')}"[:300]), resource)


def with_files(session: Session, documents: Iterable[JsonDocument], report: Report) -> Iterator[JsonDocument]:
    """The documents, and then each Binary of this server that their attachments cite and that was not among them."""
    wanted, came = dict[str, str](), set[str]()
    for one in documents:
        yield one
        if (name := one.resource["resourceType"]) == "Binary":
            came.add(text(one.resource, "id"))
        attachments = attachments_in(one.resource) if type(name) is str else ()
        for url in (text(attachment, "url") for attachment in attachments):
            target, is_absolute = target_of(url), "://" in url
            if target.type == "Binary" and target.id and (not is_absolute or session.trusts(url)):
                wanted[target.id] = resource_address(url) if is_absolute else f"Binary/{quote(target.id)}"
            elif target.type == "Binary":
                report.notices.append(
                    Remark.at(one.place, "its attachment is at an origin that is not named as trusted")
                )
    for id_ in sorted(wanted.keys() - came):
        try:
            yield document(_binary(session, id_, wanted[id_]))
        except TooLarge:
            report.notices.append(Remark(f"Binary/{id_}", 1, f"not fetched: it has over {LARGEST_FILE >> 20} MB"))
        except Declined as refusal:
            if refusal.status not in _ABSENT:
                raise
            report.notices.append(Remark(f"Binary/{id_}", 1, f"not fetched: {refusal.cause}"))


def with_patients(session: Session, references: Iterable[str]) -> Iterator[JsonDocument]:
    """Reads each Type/id again, and the Patients that they name. One that is gone is left out."""
    pending = sorted(asked := set(references))
    for reference in pending:
        try:
            resource = resource_in(body_of(session.ask("GET", quote(reference))), "a read")
        except Declined as refusal:
            if refusal.status in _ABSENT:
                continue
            raise
        if resource["resourceType"] == target_of(reference).type:
            yield document(resource)
            named = map(target_of, (*owner_references(resource), *listed_references(resource)))
            pending += (new := {f"Patient/{one.id}" for one in named if one.type == "Patient" and one.id} - asked)
            asked |= new


def _binary(session: Session, id_: str, url: str) -> Resource:
    """A server may answer with the resource, or with its bare content whatever was asked for."""
    answer = session.ask("GET", url)
    body, media_type = body_of(answer, LARGEST_FILE * 4 // 3), answer.headers.get("Content-Type", "")
    if "json" in media_type:
        found = next(parse(body, Place()))
        if isinstance(found, JsonDocument) and found.resource["resourceType"] == "Binary":
            return found.resource | {"id": id_}
    if len(body) > LARGEST_FILE:
        raise TooLarge("")
    content = {"contentType": media_type or "application/octet-stream", "data": base64.b64encode(body).decode()}
    return {"resourceType": "Binary", "id": id_, **content}
