"""Privacy budgets, and what has been spent from them."""

from django.db import models

from policies.engine.events import BudgetSet, Requested
from policies.engine.rules.budget_rules import BudgetRequest


class Budget(models.Model):
    """The privacy loss that one population may ever bear."""

    population = models.CharField(primary_key=True, max_length=32)
    epsilon = models.BigIntegerField()
    delta = models.BigIntegerField()
    share = models.BigIntegerField()
    unreviewed = models.BigIntegerField()

    @property
    def change(self) -> BudgetSet:
        return BudgetSet(self.population, self.epsilon, self.delta, self.share, self.unreviewed)


class Share(models.Model):
    """How much of a budget one account may spend, in place of the budget's usual share."""

    pk = models.CompositePrimaryKey("population", "account")
    population = models.CharField(max_length=32)
    account = models.CharField(max_length=32)
    epsilon = models.BigIntegerField()


class Spending(models.Model):
    """A request to spend from a budget, and how far it has got."""

    id = models.CharField(primary_key=True, max_length=32)
    population = models.CharField(max_length=32, db_index=True)
    use = models.CharField(max_length=16)
    epsilon = models.BigIntegerField()
    delta = models.BigIntegerField()
    rho = models.BigIntegerField(default=0)
    by = models.CharField(max_length=32)
    payer = models.CharField(max_length=32, blank=True, default="")  # whose share pays, if not the requester's
    stage = models.CharField(max_length=8, default="waiting")

    @property
    def as_logged(self) -> BudgetRequest:
        cost = self.epsilon, self.delta, self.rho
        asked = Requested(self.id, self.population, self.use, *cost, self.payer)  # type: ignore[arg-type]
        return BudgetRequest(asked, self.by, self.stage)  # type: ignore[arg-type]


class CohortPart(models.Model):
    """The range of patient ids in one event of a cohort, by which a member's log finds it."""

    seq = models.BigIntegerField(primary_key=True)  # in the organisation's chain
    first = models.CharField(max_length=32)
    last = models.CharField(max_length=32)
