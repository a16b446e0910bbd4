"""What an administrator does to partners' clients. Privacy officers are told of each act that opens a way in."""

from collections.abc import Sequence

from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.staffing import telling
from policies import clients
from policies.accounts import AccountError
from policies.actors import Actor
from policies.client_keys import Jwk
from policies.clients import Terms
from policies.models import Client
from policies.scopes import ANY_TYPE, BadScope, permissions


def register(
    *, by: Actor, name: str, role: str, organisation: str, terms: Terms, keys: Sequence[Jwk] = (), url: str = ""
) -> Client:
    _check_scopes(terms)
    then = telling("registered the client", to=organisation)
    return clients.register(
        by=by, name=name, role=role, organisation=organisation, terms=terms, keys=keys, url=url, then=then
    )


def set_terms(*, by: Actor, client: str, terms: Terms) -> None:
    _check_scopes(terms)
    clients.set_terms(by=by, client=client, terms=terms, then=telling("changed the terms of the client"))


def add_keys(*, by: Actor, client: str, keys: Sequence[Jwk] = (), url: str = "") -> None:
    if bool(keys) == bool(url):
        raise AccountError("give either a public key or a JWKS URL")
    if url:
        clients.set_url(by=by, client=client, url=url, then=telling("changed the JWKS URL of the client"))
    else:
        clients.add_keys(by=by, client=client, keys=keys, then=telling("added a key to the client"))


def _check_scopes(terms: Terms) -> None:
    try:
        named = permissions(terms.scopes).keys()
    except BadScope as error:
        raise AccountError(str(error)) from None
    if unknown := named - CHART_TYPES - DIRECTORY_TYPES - {ANY_TYPE, "AuditEvent"}:
        raise AccountError(f"there is no resource type {min(unknown)}")
