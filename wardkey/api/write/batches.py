"""Batch Bundles. Each entry is answered as a request of its own, so it is authorised, counted and logged as one."""

import re
from contextlib import suppress
from http import HTTPStatus
from io import BytesIO
from typing import Any, cast
from urllib.parse import unquote_to_bytes

from django.core.handlers.wsgi import WSGIRequest
from django.urls import Resolver404, resolve
from django.utils.http import parse_http_date
from msgspec import Raw
from rest_framework.request import Request
from rest_framework.response import Response

from ehr.fhir.codec import Resource, encode
from ehr.fhir.dates import instant
from ehr.fhir.elements import text
from ehr.metadata.labels.handling import as_held_by
from wardkey.api.bearer import base_url
from wardkey.api.endpoint import FHIR_JSON, Unknown
from wardkey.api.outcomes import Issue, Problem, outcome
from wardkey.api.write.patching import JSON_PATCH, patch_in
from wardkey.web.disclosing import noting

MOST_ENTRIES, LARGEST_ANSWER = 1000, 32 * 2**20

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_CONDITIONS = {"HTTP_IF_MATCH": "request.ifMatch", "HTTP_IF_NONE_EXIST": "request.ifNoneExist"}
_NOT_INHERITED = ("HTTP_IF_", "HTTP_X_PROVENANCE")
_SAYS_BATCH = re.compile(rb'"type"\s*:\s*"batch"')
_FULL = Issue("too-costly", f"Not done: the answer has passed {LARGEST_ANSWER >> 20} MB. Send it in another batch.")


def may_be_one(body: bytes) -> bool:
    """Whether the body may be a batch, judged without parsing it."""
    return _SAYS_BATCH.search(body) is not None


def answer(request: Request, bundle: Resource) -> Resource:
    entries = bundle.get("entry", [])
    if type(entries) is not list:
        raise Problem(400, Issue("structure", "A batch has a list of entries.", "Bundle.entry"))
    if len(entries) > MOST_ENTRIES:
        raise Problem(413, Issue("too-long", f"A batch has at most {MOST_ENTRIES:,} entries."))
    answers, size = [], 0
    for number, entry in enumerate(entries):
        try:
            if size > LARGEST_ANSWER:
                raise Problem(413, _FULL)
            response = _run(_request_of(request, bundle, entry, f"Bundle.entry[{number}]"))
        except Problem as problem:
            answers.append({"response": {"status": _status(problem.status), "outcome": outcome(*problem.issues)}})
        else:
            size += len(response.content)
            answers.append(_entry(response, text(entry, "request.method"), base_url(request)))
    answered: Resource = {"resourceType": "Bundle", "type": "batch-response"}
    return answered | {"entry": answers} if answers else answered


def _request_of(outer: Request, bundle: Resource, entry: Any, where: str) -> WSGIRequest:
    method, url = text(entry, "request.method"), text(entry, "request.url")
    path, _, query = url.removeprefix(base_url(outer)).removeprefix("/").partition("?")
    if method not in _METHODS or not path:
        raise Problem(400, Issue("required", "An entry needs a method and a URL.", f"{where}.request"))
    resource = entry.get("resource")
    body = b"" if resource is None else encode(as_held_by(bundle, resource))
    body, content_type = (patch_in(resource, where), JSON_PATCH) if method == "PATCH" else (body, FHIR_JSON)
    environment = {name: value for name, value in outer.META.items() if not name.startswith(_NOT_INHERITED)}
    environment |= {header: value for header, element in _CONDITIONS.items() if (value := text(entry, element))}
    return WSGIRequest(
        environment
        | {
            "REQUEST_METHOD": method,
            "PATH_INFO": unquote_to_bytes(f"/fhir/{path}").decode("latin-1"),  # as WSGI gives bytes
            "QUERY_STRING": query.encode().decode("latin-1"),
            "HTTP_ACCEPT": FHIR_JSON,
            "CONTENT_TYPE": content_type,
            "CONTENT_LENGTH": str(len(body)),
            "wsgi.input": BytesIO(body),
        }
    )


def _run(request: WSGIRequest) -> Response:
    with suppress(Resolver404):
        view, _, found = resolve(request.path_info)
        if (endpoint := getattr(view, "cls", None)) is Unknown or getattr(endpoint, "in_batches", False):
            # Its events are noted apart, so that its records cite no other entry's.
            return cast(Response, noting(lambda one: view(one, **found).render())(request))
    raise Problem(400, Issue("not-supported", "This can't be asked for in a batch. Send it by itself."))


def _entry(response: Response, method: str, base: str) -> Resource:
    modified = response.get("Last-Modified")
    said = {
        "status": _status(response.status_code),
        "location": (response.get("Location") or "").removeprefix(f"{base}/"),
        "etag": response.get("ETag"),
        "lastModified": modified and instant(parse_http_date(modified) * 1000),
    }
    entry: Resource = {"response": {name: value for name, value in said.items() if value}}
    is_outcome = type(response.data) is dict and response.data.get("resourceType") == "OperationOutcome"
    if is_outcome and (response.status_code >= 400 or "Location" in response):
        entry["response"]["outcome"] = response.data
    elif response.content and method != "HEAD":
        entry["resource"] = Raw(response.content)
    return entry


def _status(code: int) -> str:
    return f"{code} {HTTPStatus(code).phrase}"
