"""Keeps a patient's invitation in step with their birth date, and locks it when the chart is merged away."""

from contextlib import suppress
from datetime import date
from functools import partial

from ehr.gate.dependents.dependents import Dependents
from policies.accounts import invitations
from policies.engine import links
from policies.ledger import Chain


def follow(dependents: Dependents) -> None:
    for before, after, _ in dependents.changed("Patient"):
        if before and before.person and after.person:
            dependents.then(partial(_follow, before.person.birth, after.person.birth))


def _follow(old: str, new: str, chain: Chain) -> None:
    is_retired, born = links.merged_into(chain.context.relationships), None
    if (account := invitations.own_account(chain)) and (is_retired or old != new):
        with suppress(ValueError):  # only a year or a month is known
            born = date.fromisoformat(new)
        invitations.follow_birth_date(account, None if is_retired else born)
