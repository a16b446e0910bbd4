"""Registers, approves and removes apps. An administrator's registration waits for a privacy officer's approval."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import structs

from ehr.notifications import Link, notify, with_power
from ehr.smart import addresses, scopes
from ehr.smart.models import AppToken
from policies import ledger
from policies.accounts.users import AccountError, tidy_name
from policies.actors import Actor
from policies.engine.events import HOME, AppRequestClosed, AppSet, Change
from policies.engine.policy import OPERATOR
from policies.models import Account, App, open_name, seal_name
from policies.oauth.client_keys import Jwk
from policies.oauth.scopes import BadScope
from policies.oauth.tokens import digest_of
from privacy.models import organisation_keys

MOST_APPS, MOST_URLS = 500, 20

Users = Literal["patients", "staff"]


class Registration(msgspec.Struct, frozen=True, kw_only=True):
    client_id: str = msgspec.field(default_factory=lambda: secrets.token_hex(12))
    name: str
    maker: str = ""  # whoever runs the app, and so gets what it reads
    users: tuple[Users, ...]
    redirect_urls: tuple[str, ...]
    launch_url: str = ""  # without one, it can't be opened from a chart
    origins: tuple[str, ...] = ()  # beside those of the addresses above
    scopes: tuple[str, ...]  # the most that it may ask for
    # A confidential app has one of these three.
    secret_digest: str = ""
    keys: tuple[Jwk, ...] = ()
    jwks_url: str = ""

    @property
    def id(self) -> str:
        return _id_of(self.client_id)

    @property
    def all_origins(self) -> list[str]:
        urls = filter(None, (*self.redirect_urls, self.launch_url, *self.origins))
        return list(dict.fromkeys(map(addresses.origin_of, urls)))

    def serves(self, organisation: str | None) -> bool:
        """Whether it is for the users of this organisation. Patients and proxies have none."""
        return {None: "patients", HOME: "staff"}.get(organisation) in self.users


class ListedApp(NamedTuple):
    """An app as it is registered, and as it will be once an officer approves. It has at least one of the two."""

    approved: Registration | None
    waiting: Registration | None
    requester: Account | None
    request: str  # names the waiting registration, so that an approval covers only what the officer saw

    @property
    def latest(self) -> Registration:
        return self.waiting or self.approved  # type: ignore[return-value]


def new_secret() -> tuple[str, str]:
    """Returns a new client secret, and the digest that is stored in its place."""
    return (secret := secrets.token_urlsafe(32)), digest_of(secret)


def find_app(client_id: str) -> Registration | None:
    return approved([_id_of(client_id)]).get(_id_of(client_id)) if client_id.isascii() else None


def approved(ids: Iterable[str] | None = None) -> dict[str, Registration]:
    """Returns the approved apps among these, or all of them, by id and in order of name."""
    rows = App.objects.filter(status="approved")
    found = map(_opened, rows if ids is None else rows.filter(id__in=list(ids)))
    return {one.id: one for one in sorted(found, key=lambda one: one.name.casefold())}


def is_registered_origin(origin: str) -> bool:
    return origin.isascii() and App.objects.filter(status="approved", origins__contains=_hashed(origin)).exists()


def count_waiting() -> int:
    """The count is shown in a menu, so reading it is not logged."""
    return App.objects.filter(waiting=True).count()


def list_apps(*, by: Actor) -> list[ListedApp]:
    """Lists the approved and the waiting apps, for an administrator or a privacy officer."""
    with ledger.organisation(by) as home:
        home.record("administer" if "administer" in home.powers else "read-reviews", details={"listed": "apps"})
    requests, current = {one.id: one for one in App.objects.filter(waiting=True)}, approved()
    people = Account.objects.in_bulk({one.by for one in requests.values()})
    listed = [
        ListedApp(current.pop(id_, None), _opened(one), people[one.by], _code(one)) for id_, one in requests.items()
    ]
    listed += [ListedApp(one, None, None, "") for one in current.values()]
    return sorted(listed, key=lambda one: one.latest.name.casefold())


def register(*, by: Actor, app: Registration) -> bool:
    """Registers an app, or replaces the registration with its client id. True if that waits for an officer."""
    app, waits = _checked(app), by.id != OPERATOR
    origins, sealed = tuple(map(_hashed, app.all_origins)), seal_name(msgspec.json.encode(app).decode(), _place(app.id))
    change = AppSet(app.id, "waiting" if waits else "approved", origins, sealed)
    with ledger.organisation(by, change=True) as home:
        before = approved([app.id]).get(app.id)
        changes: list[Change] = [change] if waits else [change, AppRequestClosed(app.id)]
        home.record("register-app", changes=changes, details={"app": app.name})
        others = [_opened(one) for one in App.objects.exclude(id=app.id).exclude(status="removed")]
        if any(one.name.casefold() == app.name.casefold() for one in others):
            raise AccountError(f"another app has the name {app.name!r}, and its users could not tell them apart")
        if before is None and len(others) >= MOST_APPS:
            raise AccountError(f"a hospital has at most {MOST_APPS} apps; remove one first")
        if waits:
            text = f"{Account.objects.get(id=by.id).display_name} asks you to approve the app {app.name}."
            notify(home, with_power(home, "review"), text, Link("app", (app.id,)))
        else:
            _end_wider_tokens(before, app)
    return waits


def answer(*, by: Actor, app: str, request: str, approve: bool) -> None:
    """An officer approves or declines the registration that waits, or an administrator withdraws it."""
    with ledger.organisation(by, change=True) as home:
        row, before = App.objects.filter(id=app, waiting=True).first(), approved([app]).get(app)
        changes: list[Change] = [AppRequestClosed(app)]
        if approve and row:
            changes.insert(0, structs.replace(row.change, status="approved"))
        home.record("approve-app" if approve else _act_of(home, "approve-app"), changes=changes)
        if row is None or _code(row) != request:
            raise AccountError("that request has been answered or changed in the meantime")
        if approve:
            _end_wider_tokens(before, _opened(row))
        notify(home, [row.by], f"Your request about the app {row.name} was {'approved' if approve else 'declined'}.")


def remove(*, by: Actor, app: str) -> None:
    """Ends the app's access for every user at once. An administrator or a privacy officer may do this."""
    with ledger.organisation(by, change=True) as home:
        row = App.objects.filter(id=app, status="approved").first()
        changes: list[Change] = [structs.replace(row.change, status="removed")] if row else []
        home.record(_act_of(home, "remove-app"), changes=[*changes, AppRequestClosed(app)])
        AppToken.objects.filter(app=app).delete()


def _act_of(home: ledger.Chain, of_an_officer: str) -> str:
    return "register-app" if "administer" in home.powers else of_an_officer


def _end_wider_tokens(before: Registration | None, after: Registration) -> None:
    """Deletes the access tokens if the registration has narrowed. Each refresh checks it afresh."""
    if before and not (set(before.scopes) <= set(after.scopes) and set(before.users) <= set(after.users)):
        AppToken.objects.filter(app=after.id, kind="access").delete()


def _checked(app: Registration) -> Registration:
    app = structs.replace(app, name=tidy_name(app.name), maker=tidy_name(app.maker))
    if not (app.name and app.users):
        raise AccountError("an app has a name, and is for patients, for staff or for both")
    if not 1 <= len(app.redirect_urls) <= MOST_URLS or len(app.origins) > MOST_URLS:
        raise AccountError(f"an app has between 1 and {MOST_URLS} redirect URLs, and as many other origins at most")
    for url in app.redirect_urls:
        addresses.check_url(url, "a redirect URL", native=True)
    for url in app.origins:
        addresses.check_url(url, "an origin")
    if app.launch_url:
        addresses.check_url(app.launch_url, "a launch URL")
    if sum(map(bool, (app.secret_digest, app.keys, app.jwks_url))) > 1:
        raise AccountError("an app proves itself in one way: with a secret, a public key or a JWKS URL")
    try:
        scopes.check_registered(app.scopes)
    except BadScope as error:
        raise AccountError(str(error)) from None
    implied = [scopes.LAUNCH] * bool(app.launch_url) + [scopes.PATIENT] * scopes.needs_patient(app.scopes)
    return structs.replace(app, scopes=tuple(dict.fromkeys([*implied, *app.scopes])))


def _id_of(client_id: str) -> str:
    """Returns the app's id in the log. The public client id would show which patients use, say, a pregnancy app."""
    return organisation_keys().pseudonym("app", client_id)[:8].hex()


def _hashed(origin: str) -> str:
    return organisation_keys().pseudonym("origin", origin)[:16].hex()


def _place(id_: str) -> str:
    return f"app/{id_}"


def _opened(row: App) -> Registration:
    return msgspec.json.decode(open_name(row.sealed, _place(row.id)), type=Registration)


def _code(row: App) -> str:
    return hashlib.sha256(bytes(row.sealed)).hexdigest()[:32]
