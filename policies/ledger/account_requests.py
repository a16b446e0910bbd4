"""The table of account changes that wait for an officer, and the state that `policies.engine.account_rules` needs."""

from collections.abc import Collection

import msgspec

from policies.engine import events as e
from policies.engine.context import DecisionContext
from policies.models import Account, AccountRequest


def with_accounts(context: DecisionContext, ids: Collection[str]) -> DecisionContext:
    """Adds these accounts, the requests about them, and the accounts that made those requests."""
    requests = {one.account: one.waiting for one in AccountRequest.objects.filter(account__in=ids)}
    accounts = Account.objects.filter(id__in={*ids, *(one.by for one in requests.values())})
    return context._replace(accounts={one.id: one.standing for one in accounts}, account_requests=requests)


def row_of(waiting: e.WaitingRequest) -> tuple[str, int, str, int, str]:
    """The columns of `AccountRequest`, in order."""
    text = msgspec.json.encode(waiting.request).decode()
    return waiting.request.account.id, waiting.seq, waiting.by, waiting.time, text


def project(change: e.AccountChange, event: e.Event) -> None:
    if isinstance(change, e.AccountRequested):
        account, seq, by, time, text = row_of(e.WaitingRequest(event.seq, event.actor, event.time, change))
        AccountRequest(account, seq, by, time, text).save()
    else:
        AccountRequest.objects.filter(account=e.account_of(change)).delete()
