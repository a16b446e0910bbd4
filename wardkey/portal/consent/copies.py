"""Downloads: the record as a FHIR Bundle, and a receipt of its log. No file's name says whose it is."""

from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.timezone import localdate, now
from django.views.decorators.http import require_POST

from audit import signing
from audit.keyfiles import KeyFileError
from audit.tree import LogDamaged
from ehr import gate
from ehr.fhir.codec import encode
from ehr.oversight.access_log import read_receipt
from policies.actors import Actor
from wardkey.api.caller import Caller
from wardkey.portal.consent.opening import open_privacy
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page


@page
def copies(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if privacy.on_paper:
        raise Http404
    try:
        key = str(signing.signer().key)
    except KeyFileError:  # the record can be downloaded all the same
        key = ""
    return privacy.render("copies", "my-data", {"key": key})


@page
@require_POST
def download(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    """For the patient and their proxies. Others' copies leave by the API."""
    if open_privacy(request, patient).on_paper:
        raise Http404
    release = gate.read(actor, gate.Search(patient, logged={"download": True}))
    caller = Caller(actor, request.build_absolute_uri("/fhir"))
    entries = [
        {"fullUrl": f"{caller.base}/{one.path}", "resource": one.json} for one in map(caller.outgoing, release.records)
    ]
    bundle = {"resourceType": "Bundle", "type": "collection", "timestamp": now().isoformat("T", "seconds")}
    body = encode(bundle | {"entry": entries} if entries else bundle)
    return HttpResponse(body, content_type="application/fhir+json", headers=_saved_as("record", "json"))


@page
@require_POST
def receipt(request: HttpRequest, actor: Actor, patient: str) -> HttpResponseBase:
    try:
        lines = read_receipt(actor, patient)
    except (KeyFileError, LogDamaged):  # the cause can name a path on the server
        return render(request, "consent/no_receipt.html", status=503)
    return StreamingHttpResponse(lines, content_type="application/x-ndjson", headers=_saved_as("receipt", "ndjson"))


@page
def my_privacy(request: HttpRequest, actor: Actor) -> HttpResponse:
    own = (
        viewer_of(request).may("read", "consent", "self") and gate.read(actor, gate.Patients(gate.Criteria())).patients
    )
    if not own:
        raise Http404
    return redirect("privacy", patient=own[0]["id"])


def _saved_as(name: str, extension: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(True, f"{name}-{localdate()}.{extension}")}
