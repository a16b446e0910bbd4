"""Ties each answer to the events under which it left, so that it can carry their reference."""

from collections.abc import Callable

from django.http import HttpRequest
from django.http.response import HttpResponseBase

from audit.tlog.entry import ORGANISATION
from ehr.marks import Disclosure
from policies import ledger


def noting(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        with ledger.noting():
            return get_response(request)

    return middleware


def disclosure(account: str, chain: str = "") -> Disclosure | None:
    """The account's latest event of this request in that chain, or else one that stands for all. None if it has none.

    What is about one patient points into their log, where they can trace it themselves.
    """
    noted = ledger.noted(account)
    if chain not in noted:
        patients = [name for name in noted if name != ORGANISATION]
        several = len(patients) > 1 and ORGANISATION in noted
        chain = patients[-1] if patients and not several else ORGANISATION
    return Disclosure(chain, noted[chain]) if chain in noted else None


def reference(request: HttpRequest) -> str:
    """For the one who is signed in."""
    return found.reference if (found := disclosure(str(request.user.pk))) else ""
