"""The endpoints of FHIR's interactions: read, search, history, create, update, patch, delete and Bundles."""

from urllib.parse import urlencode

from django.http.response import HttpResponseBase
from django.utils.http import http_date
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.conditions import condition_of
from ehr.fhir.search import BadQuery
from ehr.fhir.search.subsets import Subset, asked_subset
from ehr.fhir.types import CHART_TYPES, kinds_of
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import owner_of
from policies import ledger
from policies.engine.acts import NOT_PERMITTED, PERSONAL_ROLES
from wardkey.api import binaries, reading
from wardkey.api.bearer import base_url
from wardkey.api.caller import Caller
from wardkey.api.capabilities import capability_statement
from wardkey.api.endpoint import Endpoint, FhirJson, decoded, parsed
from wardkey.api.outcomes import Issue, Problem, outcome
from wardkey.api.search.bundles import cut, etag
from wardkey.api.search.searching import search
from wardkey.api.smart.server import token_url
from wardkey.api.write import batches, transactions
from wardkey.api.write.patching import JSON_PATCH, ONLY_JSON_PATCH, operations_in
from wardkey.api.write.validation import MOST_VALUES, MOST_VALUES_OF_A_PATIENT
from wardkey.api.write.writes import NEVER_DELETED, Write
from wardkey.api.write.writing import Written, refusal, store

_STORED = Issue("informational", "Stored.", severity="information")


class Metadata(Endpoint):
    authentication_classes = permission_classes = ()
    takes_parameters, in_batches = ("GET", "HEAD"), True

    def get(self, request: Request) -> Response:
        if any(key == "mode" and value not in ("full", "normative") for key, value in self.pairs):
            raise BadQuery("parameter 'mode': it must be full or normative, since this is no terminology server")
        statement = capability_statement(base_url(request), token_url(request))
        return Response(subset.of(statement) if (subset := _subset(self, "CapabilityStatement", "mode")) else statement)


class Writable(Endpoint):
    def write(self, name: str, id_: str | None = None, query: str | None = None) -> Response:
        """Answers a POST, a PUT or a PATCH. `query` is its condition, if it has one."""
        write = self._write_of(name, id_, query)
        self.caller.require(name, "c" if write.method == "POST" else "u")
        most_values = MOST_VALUES_OF_A_PATIENT if self.admit([name], id_) else MOST_VALUES
        if write.method != "PATCH":
            write.resource = self.sent(name, most_values)
        elif self.content_type == JSON_PATCH:
            write.patch = operations_in(decoded(self.request.body, most_values))
        else:
            raise Problem(415, ONLY_JSON_PATCH)
        return self.answer(store(self.caller, [write, *self.provenance_of(write)])[0])

    def _write_of(self, name: str, id_: str | None, query: str | None) -> Write:
        """Returns the request's write, without the content of its body."""
        method, if_match = self.request.method or "", self.request.headers.get("If-Match", "")
        if name not in CHART_TYPES:
            raise MethodNotAllowed(method)
        condition = None if query is None else condition_of(name, query)
        return Write({"resourceType": name}, name, id_, if_match, method=method, condition=condition)

    def provenance_of(self, write: Write) -> list[Write]:
        if not (header := self.request.headers.get("X-Provenance")):
            return []
        provenance = parsed(header.encode("latin-1"), "Provenance")  # WSGI gives a header's bytes as Latin-1
        return [Write(provenance | {"target": [{"reference": write.url}]}, "Provenance")]

    def answer(self, written: Written) -> Response:
        response = _record(self.caller, written.record) if written.record else Response(outcome(_STORED))
        if self.prefers("return=minimal") or self.prefers("return=OperationOutcome"):
            response.data = None if self.prefers("return=minimal") else outcome(_STORED)
        response.status_code = 201 if written.created else 200
        response["Location"] = f"{self.caller.base}/{written.location}"
        return response

    def withdraw(self, name: str, id_: str | None = None, query: str | None = None) -> Response:
        write = self._write_of(name, id_, query)
        if name not in NEVER_DELETED:
            self.admit([name], id_)
        store(self.caller, [write])
        return Response(status=204)

    def admit(self, types: list[str] | None, id_: str | None = None) -> bool:
        """Refuses a role that writes no such records, before the body is parsed. True for a patient or a proxy."""
        if role := self.writing_role(types):
            return role in PERSONAL_ROLES
        chart = ORGANISATION if id_ is None else owner_of(self.caller.incoming(id_))
        ledger.log_refusal(self.caller.actor, gate.Refused(NOT_PERMITTED, chart, "write", kinds_of(types), {}))
        raise refusal(updating=id_ is not None)

    def writing_role(self, types: list[str] | None) -> str:
        """Returns the caller's role if it writes any such record, or else the empty string."""
        context = gate.permissions(self.caller.actor).context
        writes = context.role and context.role.rules_for("write", kinds_of(types))
        return context.actor.role if context.actor and writes else ""


class Transaction(Writable):
    def post(self, request: Request) -> Response:
        only_reads = batches.may_be_one(request.body) and not self.writing_role(None)
        most_values = MOST_VALUES_OF_A_PATIENT if only_reads or self.admit(None) else transactions.MOST_VALUES_IN_ALL
        bundle = self.sent("Bundle", most_values)
        if bundle.get("type") == "batch":
            return Response(batches.answer(request, bundle))
        writes = transactions.writes_of(bundle)
        results = store(self.caller, writes) if writes else []
        with_resources = self.prefers("return=representation")
        return Response(transactions.response_to(self.caller, results, with_resources=with_resources))


class Records(Writable):
    takes_parameters, in_batches = ("GET", "HEAD", "PUT", "PATCH", "DELETE"), True

    def get(self, request: Request, name: str) -> Response:
        return Response(search(self.paging(name), name))

    def post(self, request: Request, name: str) -> Response:
        return self.write(name, query=request.headers.get("If-None-Exist"))

    def put(self, request: Request, name: str) -> Response:
        return self.write(name, query=urlencode(self.pairs))

    def patch(self, request: Request, name: str) -> Response:
        return self.write(name, query=urlencode(self.pairs))

    def delete(self, request: Request, name: str) -> Response:
        return self.withdraw(name, query=urlencode(self.pairs))


class Search(Endpoint):
    """A search by POST, which keeps a name or an SSN out of the URL."""

    takes_parameters, writes_on, in_batches = ("POST",), (), True

    def post(self, request: Request, name: str) -> Response:
        self.take_form()
        return Response(search(self.paging(name), name))


class _OneRecord(Endpoint):
    takes_parameters, in_batches = ("GET", "HEAD"), True
    wants_content = False  # of a Binary, and not the resource

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        if self.kwargs["name"] == "Binary" and binaries.wants_content(request):
            self.wants_content = True
            return FhirJson(), FhirJson.media_type  # for an error
        return super().perform_content_negotiation(request, force)

    def get(self, request: Request, name: str, record: str, version: int | None = None) -> HttpResponseBase:
        subset = _subset(self, name) if self.pairs else None
        found = reading.read(self.caller, name, record, version and min(version, 10**9))
        return binaries.content_of(self.caller, found) if self.wants_content else _record(self.caller, found, subset)


class Record(_OneRecord, Writable):
    def delete(self, request: Request, name: str, record: str) -> Response:
        return self.withdraw(name, record)

    def put(self, request: Request, name: str, record: str) -> Response:
        return self.write(name, record)

    def patch(self, request: Request, name: str, record: str) -> Response:
        return self.write(name, record)


class Version(_OneRecord):
    pass


class Content(Endpoint):
    """Gives a Binary's content whatever the Accept header says. An export's attachments have this URL."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        return FhirJson(), FhirJson.media_type  # for an error

    def get(self, request: Request, record: str) -> HttpResponseBase:
        return binaries.content_of(self.caller, reading.read(self.caller, "Binary", record))


class History(Endpoint):
    takes_parameters, in_batches = ("GET", "HEAD"), True

    def get(self, request: Request, name: str, record: str) -> Response:
        return Response(reading.history(self.paging(f"{name}/{record}/_history"), name, record))


def _subset(view: Endpoint, name: str, *others: str) -> Subset | None:
    """Parses `_elements` and `_summary` for a single resource. `others` are the view's further parameters."""
    for key, value in view.pairs:
        if (key, value) == ("_summary", "count") or not (view.lenient or key in ("_elements", "_summary", *others)):
            raise BadQuery(f"parameter {key[:64]!r}: it is not supported here")
    return asked_subset(name, view.pairs, lenient=view.lenient)


def _record(caller: Caller, record: ReleasedRecord, subset: Subset | None = None) -> Response:
    headers = {"ETag": etag(record), "Last-Modified": http_date(record.saved / 1000)}
    return Response(cut(caller.outgoing(record), subset).json, headers=headers)
