"""Asking for, approving and reading statistics across hospitals."""

from django.http import HttpResponse
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from mlops.datasets import catalogue
from mlops.joint import coordinating, participation, status
from wardkey.api.research.releases import Asking
from wardkey.api.research.views import ResearchView, route
from wardkey.portal.research.downloads import download


class _Asking(Asking, frozen=True, kw_only=True):
    sites: tuple[str, ...] = ()


class _Decision(Struct, forbid_unknown_fields=True):
    approve: bool
    dataset: str = ""


class _Ask(ResearchView):
    def post(self, request: Request, dataset: str) -> Response:
        found, asking = self.found(catalogue.find, dataset), self.sent(_Asking)
        id_ = coordinating.ask(by=self.actor, dataset=found, question=asking, sites=asking.sites, reason=asking.reason)
        self.committed(202, place := {"Location": f"/api/research/joint/{id_}"})
        outcome = status.outcome(self.actor, joint := status.find(self.actor, id_))
        return Response(status.report(joint, outcome), 200 if outcome else 202, headers=place)


class _List(ResearchView):
    def get(self, request: Request) -> Response:
        return Response({"joint": [status.report(one) for one in status.recent(self.actor)]})


class _Joint(ResearchView):
    def get(self, request: Request, joint: str) -> Response:
        found = self.found(status.find, joint)
        return Response(status.report(found, status.outcome(self.actor, found)))

    def post(self, request: Request, joint: str) -> Response:
        id_, decision = self.found(status.find, joint).id, self.sent(_Decision)
        if decision.approve:
            participation.approve(by=self.actor, id_=id_, dataset=decision.dataset)
        else:
            participation.decline(by=self.actor, id_=id_)
        return Response(status=204)

    def delete(self, request: Request, joint: str) -> Response:
        coordinating.cancel(by=self.actor, id_=self.found(status.find, joint).id)
        return Response(status=204)


class _Proceed(ResearchView):
    def post(self, request: Request, joint: str) -> Response:
        coordinating.proceed(by=self.actor, id_=self.found(status.find, joint).id)
        return Response(status=204)


class _Download(ResearchView):
    form = "csv"

    def get(self, request: Request, joint: str) -> HttpResponse:
        catalogue.require(self.actor, "release")
        found = self.found(status.find, joint)
        if not (found.query and (outcome := status.outcome(self.actor, found))):
            return Response({"detail": f"there is no answer here; its state is {found.state}"}, 409)
        return download(self.form, found.id, found.query, outcome)


urlpatterns = [
    route("datasets/<dataset>/joint", _Ask),
    route("joint", _List),
    route("joint/<joint>", _Joint),
    route("joint/<joint>/proceed", _Proceed),
    *(route(f"joint/<joint>/{form}", _Download, form=form) for form in ("csv", "signed", "plot")),
]
