"""Managing API clients. A change that widens access to patient data needs an officer's approval."""

from collections.abc import Sequence

from ehr.administration import approvals
from ehr.administration.account_changes import CredentialDetails, StaffChange
from ehr.administration.staffing import new_account
from ehr.gate.filters import checked_scope
from policies import ledger
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.models import Account, Client
from policies.oauth import clients
from policies.oauth.client_keys import Jwk
from policies.oauth.clients import Edit, Terms
from policies.oauth.scopes import OTHER_APIS, BadScope, permissions


def register(
    *, by: Actor, name: str, role: str, organisation: str, terms: Terms, keys: Sequence[Jwk] = (), url: str = ""
) -> Client | None:
    """Returns the new client, or None if it waits for approval. Raises `Refused` or `AccountError`."""
    _check_scopes(terms)
    _check_either(keys, url)
    with ledger.organisation(by, change=True) as home:
        account, given = new_account(home, role, organisation), CredentialDetails(name, client=Edit(keys, url, terms))
        approvals.submit(home, StaffChange.new(home, account, "client", given))
        return Client.objects.filter(account=account.id).first()


def equip(home: ledger.Chain, account: Account, edit: Edit) -> None:
    """Gives a service account its first keys and terms, or further ones, in a transaction of the operator's."""
    if not account.service:
        raise AccountError(f"{account.username} is a person's account, and only a program's gets a key")
    if edit.terms:
        _check_scopes(edit.terms)
    _check_either(edit.keys, edit.url)
    StaffChange.new(home, account.as_logged, "client", CredentialDetails(client=edit)).make(home, "administer")


def set_terms(*, by: Actor, client: str, terms: Terms) -> bool:
    """Returns True if the change waits for approval. Narrower terms take effect at once."""
    _check_scopes(terms)
    with ledger.organisation(by, change=True) as home:
        found, edit = clients.require_client(home, client), Edit(terms=terms)
        if not clients.allows(found, terms):
            return _submit(home, found, edit)
        clients.restrict(home, clients.edited(home.context.policy, found.account.as_logged, edit))
        return False


def add_keys(*, by: Actor, client: str, keys: Sequence[Jwk] = (), url: str = "") -> bool:
    """True if the change waits for approval."""
    _check_either(keys, url)
    with ledger.organisation(by, change=True) as home:
        return _submit(home, clients.require_client(home, client), Edit(keys, url))


def _submit(home: ledger.Chain, client: Client, edit: Edit) -> bool:
    return approvals.submit(
        home, StaffChange.new(home, client.account.as_logged, "client", CredentialDetails(client=edit))
    )


def _check_either(keys: Sequence[Jwk], url: str) -> None:
    if bool(keys) == bool(url):
        raise AccountError("give either a public key or a JWKS URL")


def _check_scopes(terms: Terms) -> None:
    try:
        permissions(terms.scopes)
        for scope in set(terms.scopes) - OTHER_APIS.keys():
            checked_scope(scope)
    except BadScope as error:
        raise AccountError(str(error)) from None
