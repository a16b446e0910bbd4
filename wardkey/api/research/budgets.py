"""Reading and setting privacy budgets and shares."""

from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from mlops.datasets import catalogue
from mlops.releases import reports, spending
from policies.accounts.users import find_account
from privacy.dp.cost import read_delta, read_epsilon
from wardkey.api.research.views import ResearchView, route

_Amount = float | str | None


class _Amounts(Struct, forbid_unknown_fields=True):
    epsilon: _Amount = None
    delta: _Amount = None
    share: _Amount = None
    unreviewed: _Amount = None


class _Share(Struct, forbid_unknown_fields=True):
    epsilon: _Amount


class _Budgets(ResearchView):
    def get(self, request: Request) -> Response:
        return Response({"budgets": [reports.of_budget(one) for one in spending.statements(self.actor)]})


class _Budget(ResearchView):
    def get(self, request: Request, budget: str) -> Response:
        charges = [reports.of_charge(one) for one in spending.charges(self.actor, budget)]
        return Response(reports.of_budget(spending.statement(self.actor, budget)) | {"charges": charges})

    def patch(self, request: Request, budget: str) -> Response:
        given = self.sent(_Amounts)
        amounts = {name: _epsilon(getattr(given, name), name) for name in ("epsilon", "share", "unreviewed")}
        delta = None if given.delta is None else read_delta(given.delta)
        spending.set_budget(by=self.actor, name=budget, delta=delta, **amounts)
        self.committed()
        return Response(reports.of_budget(spending.statement(self.actor, budget)))


class _AccountShare(ResearchView):
    def put(self, request: Request, budget: str, user: str) -> Response:
        catalogue.require(self.actor, "budget")  # before a name is looked up
        epsilon = _epsilon(self.sent(_Share).epsilon, "epsilon")
        spending.set_share(by=self.actor, name=budget, account=find_account(user), epsilon=epsilon)
        self.committed()
        return Response(reports.of_budget(spending.statement(self.actor, budget)))


def _epsilon(given: _Amount, name: str) -> int | None:
    return None if given is None else read_epsilon(given, name, zero=True)


urlpatterns = [
    route("budgets", _Budgets),
    route("budgets/<budget>", _Budget),
    route("budgets/<budget>/shares/<user>", _AccountShare),
]
