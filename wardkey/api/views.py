"""The API's interactions, as HTTP."""

from django.http import QueryDict
from django.utils.http import http_date
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.dates import instant
from ehr.fhir.types import CHART_TYPES, kinds_of
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import owner_of
from ehr.workflows import emergency
from policies import ledger
from policies.engine.acts import NOT_PERMITTED, PERSONAL_ROLES
from wardkey.api import reading
from wardkey.api.bearer import base_url
from wardkey.api.caller import Caller
from wardkey.api.capabilities import capability_statement
from wardkey.api.endpoint import FORM, Endpoint, parameters_in, parsed
from wardkey.api.outcomes import Issue, Problem, outcome
from wardkey.api.search.bundles import etag
from wardkey.api.search.paging import resume
from wardkey.api.search.searching import search
from wardkey.api.smart.views import token_url
from wardkey.api.write import transactions
from wardkey.api.write.links import Write
from wardkey.api.write.validation import MOST_VALUES, MOST_VALUES_OF_A_PATIENT
from wardkey.api.write.writing import refusal, store

_STORED = Issue("informational", "Stored.", severity="information")


class Metadata(Endpoint):
    authentication_classes = permission_classes = ()

    def get(self, request: Request) -> Response:
        return Response(capability_statement(base_url(request), token_url(request)))


class _Writable(Endpoint):
    def write(self, name: str, id_: str | None = None) -> Response:
        headers = self.request.headers
        if name not in CHART_TYPES:
            raise MethodNotAllowed(self.request.method or "")
        if "If-None-Exist" in headers:
            raise Problem(400, Issue("not-supported", transactions.NOT_CONDITIONAL))
        self.caller.require(name, "c" if id_ is None else "u")
        most_values = MOST_VALUES_OF_A_PATIENT if self.admit([name], id_) else MOST_VALUES
        writes = [write := Write(self.sent(name, most_values), name, id_, headers.get("If-Match", ""))]
        if header := headers.get("X-Provenance"):
            provenance = parsed(header.encode("latin-1"), "Provenance")  # WSGI gives a header's bytes as Latin-1
            writes.append(Write(provenance | {"target": [{"reference": write.url}]}, "Provenance"))
        written = store(self.caller, writes)[0]
        response = _record(self.caller, written.record) if written.record else Response(outcome(_STORED))
        if self.prefers("minimal") or self.prefers("OperationOutcome"):
            response.data = None if self.prefers("minimal") else outcome(_STORED)
        response.status_code = 201 if written.created else 200
        response["Location"] = f"{self.caller.base}/{written.location}"
        return response

    def admit(self, types: list[str] | None, id_: str | None = None) -> bool:
        """Refuses, before the body is parsed, a role that writes no such records. True for a patient or a proxy."""
        actor, kinds = self.caller.actor, kinds_of(types)
        context = gate.permissions(actor).context
        if context.actor and context.role and context.role.rules_for("write", kinds):
            return context.actor.role in PERSONAL_ROLES
        chart = ORGANISATION if id_ is None else owner_of(self.caller.incoming(id_))
        ledger.log_refusal(actor, gate.Refused(NOT_PERMITTED, chart, "write", kinds, {}))
        raise refusal(updating=id_ is not None)

    def prefers(self, answer: str) -> bool:
        return f"return={answer}" in self.request.headers.get("Prefer", "")


class Transaction(_Writable):
    def post(self, request: Request) -> Response:
        most_values = MOST_VALUES_OF_A_PATIENT if self.admit(None) else transactions.MOST_VALUES_IN_ALL
        writes = transactions.writes_of(self.sent("Bundle", most_values))
        results = store(self.caller, writes) if writes else []
        return Response(transactions.response_to(self.caller, results, with_resources=self.prefers("representation")))


class Records(_Writable):
    takes_parameters = ("GET", "HEAD")

    def get(self, request: Request, name: str) -> Response:
        return Response(search(resume(self.caller, name, self.pairs), name))

    def post(self, request: Request, name: str) -> Response:
        return self.write(name)


class Search(Endpoint):
    """Keeps a name or an SSN out of the URL."""

    takes_parameters, writes_on = ("POST",), ()

    def post(self, request: Request, name: str) -> Response:
        if request.body and self.content_type != FORM:
            raise Problem(415, Issue("not-supported", f"Send a search's parameters as {FORM}."))
        self.take_parameters(QueryDict(request.body))
        return Response(search(resume(self.caller, name, self.pairs), name))


class Record(_Writable):
    def get(self, request: Request, name: str, record: str) -> Response:
        return _record(self.caller, reading.read(self.caller, name, record))

    def put(self, request: Request, name: str, record: str) -> Response:
        return self.write(name, record)


class Version(Endpoint):
    def get(self, request: Request, name: str, record: str, version: int) -> Response:
        return _record(self.caller, reading.read(self.caller, name, record, min(version, 10**9)))


class History(Endpoint):
    takes_parameters = ("GET", "HEAD")

    def get(self, request: Request, name: str, record: str) -> Response:
        return Response(reading.history(resume(self.caller, f"{name}/{record}/_history", self.pairs), name, record))


class Everything(Endpoint):
    takes_parameters, writes_on = ("GET", "HEAD", "POST"), ()

    def get(self, request: Request, patient: str) -> Response:
        return Response(reading.everything(resume(self.caller, f"Patient/{patient}/$everything", self.pairs), patient))

    def post(self, request: Request, patient: str) -> Response:
        if request.body:
            self.pairs = [*self.pairs, *parameters_in(self.sent("Parameters"))]
        return self.get(request, patient)


class BreakGlass(Endpoint):
    def post(self, request: Request, patient: str) -> Response:
        caller, given = self.caller, parameters_in(self.sent("Parameters"))
        caller.require("Patient", "r")
        if [name for name, _ in given] != ["reason"]:
            raise Problem(400, Issue("required", "Send one parameter, `reason`, with a valueString."))
        try:
            end = emergency.break_glass(by=caller.actor, patient=caller.incoming(patient), reason=given[0][1])
        except emergency.BadReason as error:
            raise Problem(400, Issue("invalid", f"Not granted: {error}.")) from None
        return Response(
            {"resourceType": "Parameters", "parameter": [{"name": "expires", "valueInstant": instant(end)}]}
        )


def _record(caller: Caller, record: ReleasedRecord) -> Response:
    headers = {"ETag": etag(record), "Last-Modified": http_date(record.saved / 1000)}
    return Response(caller.outgoing(record).json, headers=headers)
