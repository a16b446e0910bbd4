"""Forecasting, asking for, reviewing and downloading releases."""

from typing import Any

from django.http import HttpResponse
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.releases import reports, requesting
from mlops.releases.forecast import forecast
from mlops.releases.pricing import priced
from mlops.releases.queries import Query, QueryError, Question
from mlops.releases.stored import Release
from policies import budgets
from privacy.dp.cost import EPSILON
from wardkey.api.research.views import ResearchView, route
from wardkey.portal.research.downloads import download


class Asking(Question, frozen=True, kw_only=True, forbid_unknown_fields=True):
    reason: str = ""


class _Decision(Struct, forbid_unknown_fields=True):
    approve: bool
    reply: str = ""


class _ReleaseView(ResearchView):
    def query(self, dataset: Dataset) -> tuple[Query, Asking]:
        asking = self.sent(Asking)
        return priced(self.actor, dataset, asking), asking

    def report(self, release: Release) -> dict[str, Any]:
        return reports.of_release(release, budgets.remaining(self.actor, release.dataset.population).epsilon)


class _Forecast(_ReleaseView):
    def post(self, request: Request, dataset: str) -> Response:
        query, asking = self.query(found := self.found(catalogue.find, dataset))
        expected = forecast(query, found.schema, asking.group_size)
        return Response(reports.of_quote(query, expected, requesting.quote(self.actor, found, query)))


class _Ask(_ReleaseView):
    def post(self, request: Request, dataset: str) -> Response:
        query, asking = self.query(found := self.found(catalogue.find, dataset))
        release, charged = requesting.ask(by=self.actor, dataset=found, query=query, reason=asking.reason)
        status, place = 200 if release.state == "released" else 202, f"/api/research/releases/{release.id}"
        self.committed(status, {"Location": place})
        return Response(self.report(release) | {"charged": charged / EPSILON}, status, headers={"Location": place})


class _Releases(ResearchView):
    def get(self, request: Request) -> Response:
        start = request.query_params.get("from", "0")
        if not start.isdecimal() or len(start) > 8:
            raise QueryError("from must be a whole number")
        recent = requesting.recent(self.actor, start=int(start))
        return Response({"releases": [reports.of_request(one) for one in recent]})


class _Release(_ReleaseView):
    def get(self, request: Request, release: str) -> Response:
        return Response(self.report(requesting.read(self.actor, release)))


class _Download(ResearchView):
    form = "csv"

    def get(self, request: Request, release: str) -> HttpResponse:
        found = requesting.read(self.actor, release)
        if found.state != "released":
            return Response({"detail": f"the release is {found.state}"}, 409)
        return download(self.form, found.id, found.query, found.outcome)


class _Requests(ResearchView):
    def get(self, request: Request) -> Response:
        waiting = requesting.waiting(self.actor)
        return Response({"requests": [reports.of_request(one) | {"reason": one.order.reason} for one in waiting]})


class _Review(ResearchView):
    def post(self, request: Request, release: str) -> Response:
        decision = self.sent(_Decision)
        requesting.review(by=self.actor, release_id=release, approve=decision.approve, reply=decision.reply)
        return Response(status=204)


urlpatterns = [
    route("datasets/<dataset>/forecast", _Forecast),
    route("datasets/<dataset>/releases", _Ask),
    route("releases", _Releases),
    route("releases/<release>", _Release),
    route("releases/<release>/csv", _Download),
    route("releases/<release>/signed", _Download, form="signed"),
    route("releases/<release>/plot", _Download, form="plot"),
    route("requests", _Requests),
    route("requests/<release>", _Review),
]
