"""The endpoints of Bulk Data: kick-off, status, deletion and download."""

from collections.abc import Iterator

from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import http_date
from rest_framework.request import Request
from rest_framework.response import Response

from ehr.disclosure.exports.fetching import fetch_file
from ehr.disclosure.exports.models import Export, Order
from ehr.disclosure.exports.orders import TooManyExports, cancel_export, find_export, order_export
from ehr.disclosure.exports.packing import ExportManifest
from ehr.disclosure.exports.parcels import DELETED
from ehr.fhir.binaries import AS_CONTENT
from ehr.fhir.codec import encode
from ehr.fhir.dates import instant
from ehr.jobs.models import DONE, FAILED, Job
from ehr.jobs.queue import find_job
from policies.actors import ANY_TYPE
from wardkey.api.bulk.parameters import GROUPS, MOST_NAMED, NDJSON, order_of, require_scopes
from wardkey.api.bulk.transfer import require_transcript
from wardkey.api.caller import Caller
from wardkey.api.endpoint import Endpoint, FhirJson, parameters_in
from wardkey.api.outcomes import NOT_FOUND, RESTRICTED, Issue, Problem, outcome

NOTICES = "notices.ndjson"
_ACCEPTED = Issue("informational", "Accepted. Poll the URL in Content-Location.", severity="information")


class KickOff(Endpoint):
    takes_parameters = writes_on = ("GET", "POST")
    http_method_names = ["get", "post"]  # a HEAD must start nothing
    system = False

    def get(self, request: Request, group: str | None = None) -> Response:
        if group is not None and group not in GROUPS:
            raise Problem(404, Issue("not-found", f"The groups that can be exported are {', '.join(GROUPS)}."))
        if any(key == "patient" for key in request.query_params):
            raise Problem(400, Issue("invalid", "Name patients in the Parameters of a POST, not in the URL."))
        url = request.build_absolute_uri()
        through = GROUPS.get(group or "")
        order = order_of(self.caller, url, self.pairs, system=self.system, through=through, lenient=self.lenient)
        try:
            export = order_export(self.caller.actor, order)
        except TooManyExports as error:
            raise Problem(429, Issue("throttled", f"Not started: {error}.")) from None
        return Response(outcome(_ACCEPTED), 202, headers={"Content-Location": status_url(self.caller, export)})

    def post(self, request: Request, group: str | None = None) -> Response:
        if request.body:
            self.pairs = [*self.pairs, *parameters_in(self.sent("Parameters", 10 * MOST_NAMED))]
        return self.get(request, group)


class SystemKickOff(KickOff):
    system = True


class ExportEndpoint(Endpoint):
    def find(self, export: str) -> tuple[Export, Job]:
        """Requires the account that requested the export, and scopes at least as wide as it had then."""
        found = find_export(self.caller.actor, export)
        order = found.order
        require_scopes(self.caller, order.types)
        for name in [ANY_TYPE] if order.readable is None else order.readable:
            self.caller.require(name, "r")
        if not order.is_within_filters(self.caller.actor):
            self.caller.refuse(order.types, "read", "The token's filters are narrower than those of the export.")
        if (job := find_job(self.caller.actor, found.job)) is None:
            raise Problem(404, NOT_FOUND)
        return found, job


class Status(ExportEndpoint):
    def get(self, request: Request, export: str) -> HttpResponseBase:
        found, job = self.find(export)
        if job.state == FAILED:
            raise Problem(500, Issue("processing", f"The export failed: {job.cause}."))
        if job.state != DONE:
            progress = f"{job.done} charts read" if job.attempt else "waiting for a worker"
            return Response(status=202, headers={"X-Progress": progress, "Retry-After": "2"})
        made: ExportManifest = job.result
        url, order = status_url(self.caller, found), found.order
        files = [
            {"type": order.exported_as(name), "url": f"{url}/{file}"} for file, name in sorted(made["files"].items())
        ]
        manifest = {
            "transactionTime": instant(made["time"]),
            "request": order.request,
            "requiresAccessToken": True,
            "output": [one for one in files if one["type"] != DELETED],
            "deleted": [one for one in files if one["type"] == DELETED],
            "error": [{"type": "OperationOutcome", "url": f"{url}/{NOTICES}"}] if _notices(order, made) else [],
        }
        return JsonResponse(manifest, headers={"Expires": http_date(found.expires / 1000)})

    def delete(self, request: Request, export: str) -> Response:
        cancel_export(self.caller.actor, find_export(self.caller.actor, export))
        return Response(status=202)


class _Ndjson(FhirJson):
    media_type = NDJSON


class _PlainNdjson(FhirJson):
    media_type = "application/ndjson"


class File(ExportEndpoint):
    renderer_classes = (*Endpoint.renderer_classes, _Ndjson, _PlainNdjson)  # type: ignore[assignment]
    http_method_names = ["get"]  # a HEAD would be logged as a disclosure

    def get(self, request: Request, export: str, file: str) -> HttpResponseBase:
        found, job = self.find(export)
        made: ExportManifest | None = job.result
        if made and file == NOTICES and (notices := _notices(found.order, made)):
            return HttpResponse(b"".join(encode(outcome(one)) + b"\n" for one in notices), content_type=NDJSON)
        if not made or file not in made["files"]:
            raise Problem(404, NOT_FOUND)
        require_transcript(self.caller.actor, found.id)
        lines = fetch_file(self.caller.actor, found, file, made["files"][file])
        if made["files"][file] != DELETED:  # whose URLs are those of requests, and stay relative
            lines = _with_absolute_urls(lines, self.caller.base)
        return StreamingHttpResponse(_marked_if_cut_short(lines), content_type=NDJSON)


def status_url(caller: Caller, export: Export) -> str:
    return f"{caller.base}/$export-status/{export.id}"


def _notices(order: Order, made: ExportManifest) -> list[Issue]:
    ignored = (Issue("not-supported", f"Ignored: {one}.", severity="warning") for one in order.ignored)
    return [*[RESTRICTED] * made["restricted"], *ignored]


def _with_absolute_urls(lines: Iterator[bytes], base: str) -> Iterator[bytes]:
    """Makes attachments' URLs absolute. A quote inside a JSON string is escaped, so no text matches."""
    whole = b'"url":%b' % encode(f"{base}/{AS_CONTENT}Binary/")[:-1]
    return (chunk.replace(b'"url":"Binary/', whole) for chunk in lines)


def _marked_if_cut_short(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Ends a failed download with a line of non-JSON. The 200 has been sent, so a clean cut would look complete."""
    try:
        yield from lines
    except Exception:
        yield b"Wardkey could not finish this file. Fetch it again."
        raise
