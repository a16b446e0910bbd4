"""One change to a staff account or a partner's client: checking it, making it, and saying it in words.

The change is data, so the same code makes it at once or after an officer's approval.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

import msgspec

from policies.accounts import contacts, invitations, second_factor, users
from policies.accounts.users import AccountError
from policies.editing import wording
from policies.engine.events import HOME, AccountRequested, AccountSet, Change, Credential, CredentialsSet
from policies.ledger import Chain
from policies.models import Account, Client, Organisation, Ward
from policies.oauth import clients
from policies.oauth.client_keys import thumbprint


class CredentialDetails(msgspec.Struct, frozen=True, omit_defaults=True):
    """The details of new credentials, which the log stores encrypted."""

    name: str = ""  # of an account that the change opens
    email: str = ""  # to which an invitation goes
    code: str = ""  # the hash of an invitation's code, if the administrator hands it over
    client: clients.Edit | None = None


class StaffChange(NamedTuple):
    request: AccountRequested
    details: CredentialDetails
    before: Account | None  # None if the change opens the account

    @classmethod
    def new(
        cls, home: Chain, account: AccountSet, kind: Credential | None = None, details: CredentialDetails | None = None
    ) -> Self:
        """Builds a change that gives the account these settings and, optionally, new credentials."""
        sealed = home.keys.details.seal(msgspec.json.encode(details), _place(account.id)) if details else b""
        request = AccountRequested(account, CredentialsSet(account.id, kind, sealed) if kind else None)
        return cls.of(home, request, Account.objects.filter(id=account.id).first())

    @classmethod
    def of(cls, home: Chain, request: AccountRequested, before: Account | None) -> Self:
        sealed = request.credentials.sealed if request.credentials else b""
        text = home.keys.details.open(sealed, _place(request.account.id)) if sealed else b"{}"
        return cls(request, msgspec.json.decode(text, type=CredentialDetails), before)

    @property
    def name(self) -> str:
        return self.before.display_name if self.before else self.details.name

    @property
    def _kind(self) -> Credential | None:
        return self.request.credentials.kind if self.request.credentials else None

    def check(self, home: Chain) -> Client | None:
        """Raises `AccountError` unless the actor can make the change now. Returns the client as it would then be."""
        if self._kind == "invitation":
            users.check_address(self.details.email, inviter=home.actor.id)
            # An account that is in use gets no code, or an administrator could make it theirs.
            if self.before and not (self.before.is_active and invitations.unused([self.before])):
                raise AccountError("only an active account that nobody has taken up gets a new code")
        edit = self.details.client
        return clients.edited(home.context.policy, self.request.account, edit) if edit else None

    def make(self, home: Chain, act: str, first: Sequence[Change] = ()) -> None:
        """Logs the change as this act, after the changes in `first`, and carries it out."""
        client, id_, given = self.check(home), self.request.account.id, self.details
        home.record(act, changes=[*first, *self.request.changes], details=clients.details_of(client) if client else {})
        if self.before is None:
            Account.objects.get(id=id_).rename(given.name)
        if client:
            Account.objects.filter(id=id_).update(service=True)
            clients.store(client)
        elif self._kind == "invitation":
            contacts.set_address(id_, given.email, confirmed=False)
            invitations.open_invitation_for(id_, given.code)
            contacts.post([id_], "invitation")
        elif self._kind == "second-factor":
            second_factor.drop(id_)

    def sentences(self) -> list[str]:
        """Describes everything that the change does, for the officer who decides on it."""
        return [*self._role_sentences(), *self._credential_sentences()]

    def _role_sentences(self) -> Iterator[str]:
        after, before = self.request.account, self.before.as_logged if self.before else None
        if before is None:
            kind = "an account for a program" if self.details.client else "an account"
            yield f"Open {kind} in the role {_position(after)}."
            if self.details.client and after.organisation == HOME:
                yield "It is one of this hospital's own systems, and gets what a member of staff in that role does."
            return
        if (before.role, before.organisation) != (after.role, after.organisation):
            yield f"Change the role from {_position(before)} to {_position(after)}."
        else:
            yield f"The account has the role {_position(after)}."
        if joined := set(after.wards) - set(before.wards):
            yield f"Make it a member of {named_wards(joined)}."
        if left := set(before.wards) - set(after.wards):
            yield f"End its membership of {named_wards(left)}."
        if after.active and not before.active:
            yield "Reactivate it, with the patients that it had."

    def _credential_sentences(self) -> Iterator[str]:
        given = self.details
        if self._kind == "second-factor":
            yield "Reset the second factor: whoever next enters the password sets up a new app."
        elif self._kind == "invitation":
            code = "A new code" if self.before else "The code"
            route = "is in the administrator's hands" if given.code else f"goes by e-mail to {given.email}"
            yield f"{code} for the first sign-in {route}."
            if given.code and given.email:
                yield f"The account's e-mail address is {given.email}."
        elif edit := given.client:
            if edit.url:
                yield f"Trust whichever keys are published at {edit.url}, and no others."
            yield from (f"Trust the key with the thumbprint {thumbprint(key)}." for key in edit.keys)
            if terms := edit.terms:
                purposes = wording.listed(map(wording.purpose, terms.purposes))
                scopes = wording.listed(terms.scopes)
                yield f"Allow the scopes {scopes}, for {purposes}, at up to {terms.per_minute:,} requests a minute."


def named_wards(ids: Collection[str]) -> str:
    return wording.listed(sorted(one.name for one in Ward.objects.filter(id__in=ids))) if ids else ""


def _position(account: AccountSet) -> str:
    role = account.role.replace("-", " ")
    if account.organisation in (None, HOME):
        return role
    return f"{role} at {Organisation.objects.get(id=account.organisation).name}"


def _place(account: str) -> str:
    return f"credentials/{account}"
