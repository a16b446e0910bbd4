"""Sends a Binary's content in place of the resource, when the Accept header asks for a type that is not FHIR."""

import base64
import re

from django.http import HttpResponse
from django.utils.http import http_date
from rest_framework.request import Request

from ehr.fhir.elements import text
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import owner_of
from wardkey.api.caller import Caller
from wardkey.api.outcomes import NOT_FOUND, Problem
from wardkey.api.search.bundles import etag
from wardkey.web.disclosing import download_headers

_MEDIA_TYPE = re.compile(r"([\w.+-]{1,100}/[\w.+-]{1,100})(?:; ?[\w-]{1,40}=[\w.-]{1,40})?", re.ASCII)
_ASKS_FOR_THE_RESOURCE = re.compile(r"fhir|application/json", re.IGNORECASE)
_NAMES_NO_TYPE = {"", "*", "*/*", "application/*"}
_UNKNOWN = "application/octet-stream"


def wants_content(request: Request) -> bool:
    """Whether the request asks for the content. Any parameter, such as `_format`, asks for the resource."""
    accepted = request.META.get("HTTP_ACCEPT", "")
    if request.method not in ("GET", "HEAD") or request.query_params or _ASKS_FOR_THE_RESOURCE.search(accepted):
        return False
    return any(one.partition(";")[0].strip() not in _NAMES_NO_TYPE for one in accepted.split(","))


def content_of(caller: Caller, binary: ReleasedRecord) -> HttpResponse:
    """Returns the content as a download. Its writer chose its media type, so a browser must not run it."""
    resource = binary.resource
    try:
        content = base64.b64decode(resource["data"])
    except (KeyError, TypeError, ValueError):
        raise Problem(404, NOT_FOUND) from None
    stated = _MEDIA_TYPE.fullmatch(text(resource, "contentType").strip())
    headers = download_headers(caller.actor.id, owner_of(binary.id), stated[1] if stated else _UNKNOWN)
    headers |= {"ETag": etag(binary), "Last-Modified": http_date(binary.saved / 1000)}
    return HttpResponse(content, stated[0] if stated else _UNKNOWN, headers=headers)
