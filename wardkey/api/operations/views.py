"""The endpoints of the FHIR operations."""

from collections.abc import Mapping

from rest_framework.request import Request
from rest_framework.response import Response

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.workflows import emergency
from policies import ledger
from policies.engine.acts import PERSONAL_ROLES
from policies.engine.events import HOME
from wardkey.api import reading
from wardkey.api.endpoint import Endpoint, parameters_in
from wardkey.api.operations import latest, summary, validating
from wardkey.api.outcomes import Issue, Problem
from wardkey.api.views import Writable
from wardkey.api.write.validation import MOST_VALUES, MOST_VALUES_OF_A_PATIENT

_NO_EMERGENCY = "emergency access is for people, and not for a program"


class _Reading(Endpoint):
    """An operation that changes nothing, so its parameters may come in the URL or in a body."""

    takes_parameters, writes_on, in_batches = ("GET", "HEAD", "POST"), (), True

    def answer(self, path: Mapping[str, str]) -> Resource:
        raise NotImplementedError

    def get(self, request: Request, **path: str) -> Response:
        return Response(self.answer(path))

    def post(self, request: Request, **path: str) -> Response:
        if request.body:
            self.take_pairs(parameters_in(self.sent("Parameters", MOST_VALUES_OF_A_PATIENT)))
        return self.get(request, **path)


class Everything(_Reading):
    def answer(self, path: Mapping[str, str]) -> Resource:
        return reading.everything(self.paging(f"Patient/{path['patient']}/$everything"), path["patient"])


class Summary(_Reading):
    def answer(self, path: Mapping[str, str]) -> Resource:
        return summary.document(self.paging("Patient/$summary"), path.get("patient"))


class LastN(_Reading):
    def answer(self, path: Mapping[str, str]) -> Resource:
        return latest.observations(self.paging("Observation/$lastn"))


class DocRef(_Reading):
    def answer(self, path: Mapping[str, str]) -> Resource:
        return latest.documents(self.paging("DocumentReference/$docref"))


class Validate(Writable):
    takes_parameters, writes_on, in_batches = ("POST",), (), True

    def post(self, request: Request, name: str, record: str | None = None) -> Response:
        """Only staff who write such records may send a large one, since validating it is expensive."""
        is_trusted = self.writing_role([name]) not in ("", *PERSONAL_ROLES)
        sent = self.sent_json(MOST_VALUES if is_trusted else MOST_VALUES_OF_A_PATIENT) if request.body else None
        if_match = request.headers.get("If-Match", "")
        return Response(validating.verdict(self.paging(f"{name}/$validate"), name, record, sent, if_match))


class BreakGlass(Endpoint):
    def post(self, request: Request, patient: str) -> Response:
        caller, actor = self.caller, self.caller.actor
        if actor.app or (actor.purpose is not None and actor.employer == HOME):
            # Or a key in a clinical role would open every chart, which no officer approved.
            ledger.log_refusal(actor, ledger.Refused(_NO_EMERGENCY, ORGANISATION, "break-glass", (), {}))
            raise Problem(403, Issue("forbidden", f"Not granted: {_NO_EMERGENCY}."))
        given = parameters_in(self.sent("Parameters"))
        caller.require("Patient", "r")
        if [name for name, _ in given] != ["reason"]:
            raise Problem(400, Issue("required", "Send one parameter, `reason`, with a valueString."))
        try:
            end = emergency.break_glass(by=actor, patient=caller.incoming(patient), reason=given[0][1])
        except emergency.BadReason as error:
            raise Problem(400, Issue("invalid", f"Not granted: {error}.")) from None
        return Response(
            {"resourceType": "Parameters", "parameter": [{"name": "expires", "valueInstant": instant(end)}]}
        )
