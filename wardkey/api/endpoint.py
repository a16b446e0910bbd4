"""The base of every FHIR view. It reads and writes JSON, and answers every error with an OperationOutcome."""

import logging
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import QueryDict
from rest_framework import exceptions
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ehr import gate
from ehr.disclosure.exports.orders import NotForApps
from ehr.fhir.codec import Resource, decode, encode, has_more_values
from ehr.fhir.elements import elements, text
from ehr.fhir.references import TooDeep
from ehr.fhir.search import BadQuery, Pairs
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate.queries.records import Withdrawn
from policies.ledger import CommitUnknown
from privacy.keys.cipher import Unreadable
from wardkey.api.caller import Caller
from wardkey.api.outcomes import NOT_FOUND, Issue, Problem, outcome
from wardkey.api.search.paging import Paging, resume
from wardkey.api.write.validation import MOST_VALUES

FHIR_JSON, FORM = "application/fhir+json", "application/x-www-form-urlencoded"
LONGEST_QUERY = 5000  # characters: a paging link holds the whole query, and proxies refuse URLs past 8 KB
NO_SUCH_ROUTE = Issue("not-supported", "There is no such resource type or operation. See /fhir/metadata.")
UNKNOWN_OUTCOME = (
    "The database failed while it was saving, so this may or may not have been done. Check before you send it again."
)

_JSON = (FHIR_JSON, "application/json", "application/json+fhir")
_ONLY_JSON = Issue("not-supported", f"This server supports only {FHIR_JSON}.")
_OPERATION = re.compile(r"(?:^|/)(\$[\w-]{1,64}|_history(?=/?$))", re.ASCII)
_log = logging.getLogger(__name__)


class FhirJson(BaseRenderer):
    media_type, format = FHIR_JSON, "json"

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        """`data` is a resource, or JSON that is ready to send."""
        if data is None:
            return b""
        content = data if isinstance(data, bytes) else encode(data)
        pretty = renderer_context and getattr(renderer_context["view"], "pretty", False)
        return msgspec.json.format(content) if pretty else content


class PlainJson(FhirJson):
    media_type = "application/json"


_USUAL_ACCEPTS = {"*/*": FhirJson, FhirJson.media_type: FhirJson, PlainJson.media_type: PlainJson}


class _Negotiation(DefaultContentNegotiation):
    """Ignores the parameter `format`, which DRF would take for itself and DocumentReference is searched by."""

    settings: Any = SimpleNamespace(URL_FORMAT_OVERRIDE=None)


class Endpoint(APIView):
    content_negotiation_class = _Negotiation
    renderer_classes = (FhirJson, PlainJson)
    parser_classes = ()  # `sent` parses a body
    metadata_class = None
    takes_parameters: tuple[str, ...] = ()  # the methods that accept query parameters
    writes_on: tuple[str, ...] = ("POST", "PUT", "PATCH", "DELETE")  # the methods that may not be safe to send again
    in_batches = False  # whether an entry of a batch may ask for it

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        """Looks the usual Accept headers up, which is quicker than parsing them."""
        renderer = _USUAL_ACCEPTS.get(request.META.get("HTTP_ACCEPT", "*/*"))
        if renderer and not force and renderer in self.renderer_classes:
            return renderer(), renderer.media_type
        return super().perform_content_negotiation(request, force)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        _refuse_unknown_operation(kwargs.get("name", ""), kwargs.get("record", ""), kwargs.get("rest", ""))
        if "name" in kwargs and kwargs["name"] not in CHART_TYPES and kwargs["name"] not in DIRECTORY_TYPES:
            raise Problem(404, NO_SUCH_ROUTE)
        self.pairs: Pairs = []
        self.take_parameters(request.query_params)
        if self.pairs and request.method not in self.takes_parameters and request.method in self.allowed_methods:
            if request.method != "GET" or not self.lenient:
                raise BadQuery(f"parameter {self.pairs[0][0][:64]!r}: it is not supported here")
            self.pairs = []

    def take_parameters(self, query: QueryDict) -> None:
        self.take_pairs([(key, value) for key, values in query.lists() for value in values])

    def take_form(self) -> None:
        """Adds the parameters in the body of a POST to `_search`."""
        if self.request.body and self.content_type != FORM:
            raise Problem(415, Issue("not-supported", f"Send a search's parameters as {FORM}."))
        self.take_parameters(QueryDict(self.request.body))

    def take_pairs(self, more: Pairs) -> None:
        pairs = [*self.pairs, *more]
        if sum(len(key) + len(value) for key, value in pairs) > LONGEST_QUERY:
            raise Problem(414, Issue("too-long", f"A search has at most {LONGEST_QUERY} characters."))
        if any(key == "_format" and value.replace(" ", "+") not in ("json", *_JSON) for key, value in pairs):
            raise Problem(406, _ONLY_JSON)
        self.pretty = ("_pretty", "true") in pairs
        self.pairs = [(key, value) for key, value in pairs if key not in ("_format", "_pretty")]

    @property
    def caller(self) -> Caller:
        assert isinstance(self.request.auth, Caller)
        return self.request.auth

    def prefers(self, preference: str) -> bool:
        """Whether the Prefer header states this preference, such as `return=minimal`."""
        stated = self.request.META.get("HTTP_PREFER")
        return stated is not None and preference.lower() in re.split("[,;]", re.sub(r'[\s"]', "", stated.lower()))

    @property
    def lenient(self) -> bool:
        return self.prefers("handling=lenient")

    def paging(self, path: str) -> Paging:
        return resume(self.caller, path, self.pairs, lenient=self.lenient)

    def sent(self, name: str, most_values: int = MOST_VALUES) -> Resource:
        """Returns the body, which must be a resource of this type."""
        return _of_type(name, self.sent_json(most_values))

    def sent_json(self, most_values: int) -> Any:
        if self.content_type not in _JSON:
            raise Problem(415, _ONLY_JSON)
        return decoded(self.request.body, most_values)

    @property
    def content_type(self) -> str:
        return self.request.content_type.partition(";")[0].strip().lower()

    def handle_exception(self, exc: Exception) -> Response:
        problem = problem_of(exc)
        if isinstance(exc, CommitUnknown) and self.request.method in self.writes_on:
            problem = Problem(500, Issue("exception", UNKNOWN_OUTCOME))  # clients send a 503 again by themselves
        response = Response(outcome(*problem.issues), problem.status)
        if problem.status == 401:
            response["WWW-Authenticate"] = self.get_authenticate_header(self.request) or "Bearer"
        elif problem.status in (429, 503):
            response["Retry-After"] = str(getattr(exc, "wait", 60)) if problem.status == 429 else "1"
        return response


def _refuse_unknown_operation(*unrouted: str) -> None:
    """Names an unknown operation in its 404, so that it does not look like a missing record."""
    for segments in unrouted:
        if found := _OPERATION.search(segments):
            words = f"The operation {found[1]} is not supported at this address. See /fhir/metadata."
            raise Problem(404, Issue("not-supported", words))


def parsed(text: bytes, name: str, most_values: int = MOST_VALUES) -> Resource:
    return _of_type(name, decoded(text, most_values))


def decoded(text: bytes, most_values: int) -> Any:
    if has_more_values(text, most_values):
        raise Problem(400, Issue("too-costly", f"The JSON is not read: it has over {most_values:,} values."))
    try:
        return decode(text.decode("utf-8-sig"))
    except RecursionError:
        raise Problem(400, Issue("too-costly", f"The JSON is not read: {TooDeep.reason}.")) from None
    except UnicodeDecodeError as error:
        raise Problem(400, Issue("structure", f"The JSON is not in UTF-8 (byte {error.start}).")) from None
    except (msgspec.DecodeError, ArithmeticError) as error:
        raise Problem(400, Issue("structure", f"The JSON can't be read: {error}.")) from None


def _of_type(name: str, resource: Any) -> Resource:
    if type(resource) is not dict or resource.get("resourceType") != name:
        raise Problem(400, Issue("invalid", f"Send an object whose resourceType is {name}."))
    return resource


def parameters_in(resource: Resource) -> list[tuple[str, str]]:
    """Returns an operation's Parameters as the pairs that a URL would give."""
    return [(text(one, "name"), _value(one)) for one in elements(resource, "parameter")]


def _value(parameter: Resource) -> str:
    for key, value in parameter.items():
        if key[:5] == "value" and type(value) in (str, int, bool):
            return value if type(value) is str else str(value).lower()
    for coded in elements(parameter, "valueCoding") + elements(parameter, "valueIdentifier"):
        return "|".join(filter(None, (text(coded, "system"), text(coded, "code", "value"))))
    return text(parameter, "valueReference.reference")


def problem_of(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Withdrawn():
            return Problem(410, Issue("deleted", "The record has been deleted, or moved to another patient."))
        case NotForApps():
            return Problem(403, Issue("forbidden", f"Not granted: {error.reason}."))
        case gate.Refused():
            return Problem(404, NOT_FOUND)
        case BadQuery():
            return Problem(400, Issue("invalid", f"The request is not understood: {error}."))
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            return Problem(401, Issue("login", "Send a bearer token that has not expired."))
        case exceptions.NotAcceptable():
            return Problem(406, _ONLY_JSON)
        case exceptions.Throttled():
            return Problem(429, Issue("throttled", str(error.detail)))
        case exceptions.MethodNotAllowed():
            return Problem(405, Issue("not-supported", "This method is not supported here. See /fhir/metadata."))
        case RequestDataTooBig():
            megabytes = (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0) >> 20
            return Problem(413, Issue("too-long", f"A body has at most {megabytes} MB. Import what is larger."))
        case SuspiciousOperation():
            return Problem(400, Issue("invalid", "The request has too many parameters, or a malformed header."))
        case gate.WriteContention():
            return Problem(409, Issue("lock-error", "Others keep changing this chart. Nothing was stored: try again."))
    _log.error("a request to the API failed", exc_info=error)
    if isinstance(error, Unreadable):
        return Problem(500, Issue("exception", "A stored record is damaged. The operator can restore it."))
    if isinstance(error, OperationalError | InterfaceError):
        return Problem(503, Issue("transient", "The database is not available. Try again."))
    return Problem(500, Issue("exception", "Wardkey failed. The operator's log says where."))


class Unknown(Endpoint):
    """Answers 404 for every other path under /fhir."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        raise Problem(404, NO_SUCH_ROUTE)
