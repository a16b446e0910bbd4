"""The reads and the write, each with the fewest queries that give Wardkey's answer."""

from typing import Any
from uuid import uuid4

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from benchmarks.baseline.models import Record

# A doctor gets none of these from Wardkey, so the baseline is spared them too.
_FINANCIAL = ("Claim", "ClaimResponse", "Coverage", "ExplanationOfBenefit")


@api_view()
def read(request: Request, name: str, id_: str) -> Response:
    return Response(get_object_or_404(Record, type=name, id=id_).resource)


@api_view(["GET", "POST"])
def search_or_create(request: Request, name: str) -> Response:
    if request.method == "POST":
        resource: dict[str, Any] = dict(request.data, id=str(uuid4()))
        Record.of(resource, resource["subject"]["reference"].removeprefix("Patient/")).save(force_insert=True)
        return Response(resource, status=201)
    asked = request.query_params
    records = Record._default_manager.filter(type=name, **{k: asked[k] for k in ("patient", "code") if k in asked})
    if "_count" not in asked:
        return _bundle(request, records)
    return _bundle(request, records.order_by(asked.get("_sort", "id"))[: int(asked["_count"])], records.count())


@api_view()
def everything(request: Request, patient: str) -> Response:
    records = Record._default_manager.filter(patient=patient).exclude(type__in=_FINANCIAL)
    return _bundle(request, records.order_by("type", "id"))


def _bundle(request: Request, records: QuerySet[Record], total: int | None = None) -> Response:
    base = request.build_absolute_uri("/fhir")
    entries = [
        {"fullUrl": f"{base}/{one.type}/{one.id}", "resource": one.resource, "search": {"mode": "match"}}
        for one in records
    ]
    return Response({"resourceType": "Bundle", "type": "searchset", "total": total or len(entries), "entry": entries})


urlpatterns = [
    path("fhir/Patient/<patient>/$everything", everything),
    path("fhir/<name>/<id_>", read),
    path("fhir/<name>", search_or_create),
]
