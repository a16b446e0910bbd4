"""The three reads, each with the fewest queries that give Wardkey's answer."""

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from benchmarks.baseline.models import Record


@api_view()
def read(request: Request, name: str, id_: str) -> Response:
    return Response(get_object_or_404(Record, type=name, id=id_).resource)


@api_view()
def search(request: Request, name: str) -> Response:
    records = Record._default_manager.filter(type=name, patient=request.query_params["patient"]).order_by("id")
    return _bundle(request, records[: int(request.query_params["_count"])], records.count())


@api_view()
def everything(request: Request, patient: str) -> Response:
    return _bundle(request, Record._default_manager.filter(patient=patient).order_by("id"))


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
    path("fhir/<name>", search),
]
