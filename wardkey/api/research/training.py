"""Starting, approving and reading training runs and their models."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from rest_framework.request import Request
from rest_framework.response import Response

from mlops.datasets import catalogue
from mlops.federation import peers
from mlops.registry import registered
from mlops.training import coordinating, participation, reports, run_status
from mlops.training.run_status import RunStatus
from policies import budgets
from wardkey.api.research.views import ResearchView, route


class _NewRun(Struct, forbid_unknown_fields=True):
    name: str
    settings: dict[str, Any] = {}
    dataset: str = ""
    sites: list[str] = []
    validators: list[str] = []
    parent: str = ""


class _Decision(Struct, forbid_unknown_fields=True):
    approve: bool


class _PlanDecision(_Decision, forbid_unknown_fields=True):
    dataset: str = ""


class _Peers(ResearchView):
    def get(self, request: Request) -> Response:
        catalogue.require(self.actor, "release", "budget")
        return Response({"hospitals": [{"name": one.name, "key": one.key} for one in peers.everyone().values()]})


class _Runs(ResearchView):
    def get(self, request: Request) -> Response:
        return Response({"runs": [reports.of_run(one) for one in run_status.runs(self.actor)]})

    def post(self, request: Request) -> Response:
        plan = coordinating.start(by=self.actor, **asdict(self.sent(_NewRun)))
        place = {"Location": f"/api/research/runs/{plan.id}"}
        self.committed(202, place)
        return Response(reports.of_run(run_status.find(self.actor, plan.id)), 202, headers=place)


class _Run(ResearchView):
    def get(self, request: Request, run: str) -> Response:
        return Response(reports.of_run(self._found(run)))

    def post(self, request: Request, run: str) -> Response:
        id_, decision = self._found(run).id, self.sent(_PlanDecision)
        if decision.approve:
            participation.approve(by=self.actor, run=id_, dataset=decision.dataset)
        else:
            participation.decline(by=self.actor, run=id_)
        self.committed()
        return self.get(request, id_)

    def delete(self, request: Request, run: str) -> Response:
        coordinating.cancel(by=self.actor, run=self._found(run).id)
        self.committed()
        return self.get(request, run)

    def _found(self, run: str) -> RunStatus:
        return self.found(run_status.find, run, "there is no such run")


class _Models(ResearchView):
    def get(self, request: Request) -> Response:
        return Response({"models": [reports.of_model(one) for one in registered.models(self.actor)]})


class _Model(ResearchView):
    def get(self, request: Request, model: str) -> Response:
        found, officer = self.found(registered.find, model), budgets.sets_budgets(self.actor)
        return Response(reports.of_card(found, registered.findings(self.actor, found) if officer else None))

    def post(self, request: Request, model: str) -> Response:
        found = self.found(registered.find, model)
        registered.review(by=self.actor, model=found, approve=self.sent(_Decision).approve)
        self.committed()
        return self.get(request, found.id)


_VIEWS = {"hospitals": _Peers, "runs": _Runs, "runs/<run>": _Run, "models": _Models, "models/<model>": _Model}
urlpatterns = [route(pattern, view) for pattern, view in _VIEWS.items()]
