"""The API as an OpenAPI document, made from the tables that it works from, and a page that shows it offline."""

from functools import cache
from importlib.metadata import version
from typing import Any

from authlib.oauth2.rfc7523.client import ASSERTION_TYPE
from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ehr.fhir.search import parameters_of, types_with_parameters
from ehr.fhir.types import CHART_TYPES
from wardkey.api import audit_events
from wardkey.api.bulk.parameters import ASSOCIATED, GROUPS, NDJSON
from wardkey.api.capabilities import TYPES, includes_of
from wardkey.api.endpoint import FHIR_JSON, FORM
from wardkey.api.operations.validating import MODES
from wardkey.api.search.searching import CHAINS
from wardkey.api.write.patching import JSON_PATCH
from wardkey.web.access import public

_Json = dict[str, Any]

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer", "minimum": 0}
_FORMS = {
    "token": "CODE or SYSTEM|CODE",
    "date": "a date or time, after an optional eq, ne, gt, ge, lt, le, sa, eb or ap",
    "string": "the first letters of any word",
    "reference": "ID or TYPE/ID",
    "quantity": "NUMBER, NUMBER||UNIT or NUMBER|SYSTEM|CODE, after a prefix as a date's",
    "number": "a number, after a prefix as a date's",
    "uri": "the whole URI",
    "composite": "two values, with a $ between them",
}


@public
@require_safe
def document(request: HttpRequest) -> HttpResponse:
    return JsonResponse(_document())


@public
@require_safe
@csp_update({"img-src": ["data:"]})  # Swagger UI's icons are in its stylesheet
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")


@cache
def _document() -> _Json:
    return {
        "openapi": "3.0.3",
        "info": {
            "title": "Wardkey FHIR API",
            "version": version("wardkey"),
            "description": "FHIR R4. What is missing and what you may not see get the same answer.",
        },
        "servers": [{"url": "/fhir"}],
        "security": [{"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": _of_any_type()
        | _of_operations()
        | _of_tokens()
        | _of_exports()
        | {f"/{name}": _of_type(name) for name in types_with_parameters()},
    }


def _of_any_type() -> _Json:
    name, id_ = _in("path", "type", {**_TEXT, "enum": TYPES}), _in("path", "id")
    paged = [_in("query", "_count", _NUMBER), _in("query", "_since", words="changed at or after this instant")]
    if_match = _in("header", "If-Match", words='the version that you read, as W/"1"')
    form = {"requestBody": {"content": {FORM: {"schema": {"type": "object", "additionalProperties": _TEXT}}}}}
    patch = {"requestBody": {"required": True, "content": {JSON_PATCH: {"schema": {"type": "array", "items": {}}}}}}
    of_the_log = [_in("query", key) for key in audit_events.PARAMETERS]
    everything = [id_, *paged, _in("query", "_type", words="types, separated by commas")]
    return {
        "/metadata": {"get": _operation("Server", "The CapabilityStatement", []) | {"security": []}},
        "/": {"post": _operation("Server", "A transaction, stored whole or not at all, or a batch", [], "Bundle")},
        "/{type}/{id}": {
            "get": _operation("Any type", "Read", [name, id_, *_SUBSET]),
            "patch": _operation("Any type", "Patch the copy that you see", [name, id_, if_match]) | patch,
            "put": _operation("Any type", "Update, keeping what you were not shown", [name, id_, if_match], ""),
            "delete": _operation("Any type", "Withdraw, keeping its history", [name, id_, if_match]),
        },
        "/{type}/{id}/_history": {"get": _operation("Any type", "List versions", [name, id_, *paged])},
        "/{type}/{id}/_history/{version}": {
            "get": _operation("Any type", "Read a version", [name, id_, _in("path", "version", _NUMBER)])
        },
        "/{type}/_search": {"post": _operation("Any type", "Search, with nothing in the URL", [name]) | form},
        "/AuditEvent": {"get": _operation("AuditEvent", "Search your part of the log", [*of_the_log, paged[0]])},
        "/AuditEvent/{id}": {"get": _operation("AuditEvent", "Read an event of the log", [id_])},
        "/Patient/{id}/$everything": {
            "get": _operation("Patient", "The whole chart, with the directory records that it cites", everything)
        },
        "/Patient/{id}/$break-glass": {
            "post": _operation("Patient", "Emergency access, given a `reason`", [id_], "Parameters")
        },
    }


def _of_operations() -> _Json:
    name, id_, patient = _in("path", "type", {**_TEXT, "enum": TYPES}), _in("path", "id"), _in("query", "patient")
    lastn = [patient, _in("query", "category"), _in("query", "code"), _in("query", "max", _NUMBER)]
    docref = [patient, *(_in("query", key) for key in ("type", "start", "end", "on-demand", "profile"))]
    mode, summary = _in("query", "mode", {**_TEXT, "enum": list(MODES)}), "An International Patient Summary"
    return {
        "/Observation/$lastn": {"get": _operation("Observation", "The latest of each code", lastn)},
        "/DocumentReference/$docref": {"get": _operation("DocumentReference", "A patient's documents", docref)},
        "/Patient/{id}/$summary": {"get": _operation("Patient", summary, [id_])},
        "/Patient/$summary": {"get": _operation("Patient", summary, [_in("query", "identifier")])},
        "/{type}/$validate": {"post": _operation("Any type", "Check, and store nothing", [name, mode], "")},
        "/{type}/{id}/$validate": {"post": _operation("Any type", "Check a change", [name, id_, mode], "")},
    }


def _of_tokens() -> _Json:
    fields = {
        "grant_type": {**_TEXT, "enum": ["client_credentials"]},
        "client_assertion_type": {**_TEXT, "enum": [ASSERTION_TYPE]},
        "client_assertion": _TEXT,
    }
    form = {"type": "object", "required": list(fields), "properties": fields | {"scope": _TEXT, "purpose": _TEXT}}
    public = {"security": [], "responses": {"default": {"description": "JSON, as OAuth 2.0 and SMART define it"}}}
    token = _operation("Server", "A token, for an assertion signed with a client's key", []) | public
    return {
        "/.well-known/smart-configuration": {"get": _operation("Server", "Where to get a token", []) | public},
        "/oauth/token": {
            "servers": [{"url": "/"}],
            "post": token | {"requestBody": {"content": {FORM: {"schema": form}}}},
        },
    }


def _of_exports() -> _Json:
    export, group = _in("path", "export"), _in("path", "group", {**_TEXT, "enum": list(GROUPS)})
    asked = [
        _in("query", "_type", words="types, separated by commas"),
        _in("query", "_since", words="changed, or newly visible to you, at or after this instant"),
        _in(
            "query", "_typeFilter", words="a search that records of its type must match, like Condition?code=195967001"
        ),
        _in("query", "_elements", words="top-level elements, separated by commas"),
        _in("query", "includeAssociatedData", {**_TEXT, "enum": list(ASSOCIATED)}),
        _in("query", "_outputFormat", {**_TEXT, "enum": [NDJSON]}),
    ]

    def kick_off(summary: str, *path: _Json) -> _Json:
        return {
            "get": _operation("Bulk export", summary, [*path, *asked], status="202"),
            "post": _operation("Bulk export", summary, [*path], "Parameters", "202"),
        }

    def answering(operation: _Json, words: str, media_type: str) -> _Json:
        success = {"200": {"description": words, "content": {media_type: {}}}}
        return operation | {"responses": operation["responses"] | success}

    status = _operation("Bulk export", "The status of an export: 202 until it is ready", [export], status="202")
    file = _operation("Bulk export", "Fetch a file", [export, _in("path", "file")])
    attachment = _operation("Bulk export", "Fetch an attachment", [_in("path", "id")])
    return {
        "/$export": kick_off("Export the charts that you reach, and the directory"),
        "/Patient/$export": kick_off("Export the charts that you reach"),
        "/Group/{group}/$export": kick_off("Export the charts to which you have one tie", group),
        "/$export-status/{export}": {
            "get": answering(status, "The manifest", "application/json"),
            "delete": _operation("Bulk export", "Cancel or delete an export", [export], status="202"),
        },
        "/$export-transfer/{export}": {
            "get": _operation("Bulk export", "The offer of an oblivious transfer", [export]),
            "post": _operation("Bulk export", "Send its transcript, as application/jose", [export], status="204"),
        },
        "/$export-status/{export}/{file}": {"get": answering(file, "A record on each line", NDJSON)},
        "/$export-content/Binary/{id}": {"get": answering(attachment, "The content, in its own type", "*/*")},
    }


def _of_type(name: str) -> _Json:
    parameters = [_in("query", key, words=_FORMS[one.type]) for key, one in parameters_of(name).items()]
    parameters += [_in("query", key) for key in CHAINS.get(name, ())]
    parameters += [
        _in("query", "_count", _NUMBER),
        _in("query", "_sort", words="parameters, separated by commas, each after an optional minus"),
        *_SUBSET,
        _in("query", "_revinclude", words="TYPE:PARAMETER"),
    ]
    if includes := includes_of(name):
        parameters.append(_in("query", "_include", {**_TEXT, "enum": includes}))
    create = {"post": _operation(name, "Create", [], name, "201")} if name in CHART_TYPES else {}
    return {"get": _operation(name, "Search", parameters)} | create


def _in(place: str, name: str, schema: _Json = _TEXT, words: str = "") -> _Json:
    return {"in": place, "name": name, "required": place == "path", "schema": schema, "description": words}


_SUBSET = [
    _in("query", "_elements", words="top-level elements, separated by commas"),
    _in("query", "_summary", {**_TEXT, "enum": ["true", "text", "data", "count", "false"]}),
]


def _operation(tag: str, summary: str, parameters: list[_Json], takes: str | None = None, status: str = "200") -> _Json:
    responses = {
        status: {"description": "Done", "content": _resource("")},
        "default": {"description": "Not done, and why", "content": _resource("OperationOutcome")},
    }
    body = {} if takes is None else {"requestBody": {"required": True, "content": _resource(takes)}}
    return {"tags": [tag], "summary": summary, "parameters": parameters, "responses": responses} | body


def _resource(name: str) -> _Json:
    """Returns the schema of a resource of this type, or of any type if the name is empty."""
    properties = {"resourceType": {**_TEXT, "enum": [name]} if name else _TEXT}
    return {FHIR_JSON: {"schema": {"type": "object", "required": ["resourceType"], "properties": properties}}}
