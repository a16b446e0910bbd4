"""Makes a user's grant to an app, issues tokens under it, and ends it. Each of these is logged."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from django.contrib.sessions.models import Session
from django.utils import timezone
from msgspec import structs

from audit.tlog.entry import ORGANISATION
from ehr.gate.consent_terms import category_tokens
from ehr.metadata.labels import CATEGORIES
from ehr.notifications import Link, notify, own_accounts
from ehr.smart import registry, scopes, tokens
from ehr.smart.models import AppToken
from ehr.smart.registry import Registration
from ehr.smart.tokens import StoredToken, TokenDetails
from policies import clock, ledger
from policies.actors import Actor, ThroughApp
from policies.engine import Role
from policies.engine.events import GrantEnded, GrantSet, Reach
from policies.engine.terms import RESTRICTED
from policies.ledger import Chain
from policies.models import Account, Grant
from policies.oauth.scopes import BadScope

_MINUTE, _HOUR, DAY = 60_000, 3_600_000, 86_400_000
CODE_MS, ACCESS_MS, ONLINE_MS = _MINUTE, _HOUR, 12 * _HOUR
# A record that is marked restricted or very restricted, for no category, could be about any of them.
_UNEXPLAINED = (RESTRICTED, "V")


class NotIssued(Exception):
    """No token is issued. The message tells the app's developer why."""


class Approval(NamedTuple):
    """What a user has agreed to."""

    by: Actor
    scopes: Sequence[str]
    patient: str = ""
    categories: Collection[str] = CATEGORIES  # those that the app may get, if its user may
    days: int = 0  # for which it may go on without its user
    launched: bool = False
    encounter: str = ""
    session: str = ""
    declined: Collection[str] = ()  # the scopes that were offered, and that the user turned down


class IssuedTokens(NamedTuple):
    access_token: str
    refresh_token: str
    held: StoredToken  # the access token, as it is stored


def offered(account: Account, role: Role, asked: Iterable[str]) -> list[str]:
    """Returns those of the requested scopes that this user could make use of."""
    left = list(scopes.usable_by(role, asked))
    has_resource = scopes.OPENID in left and (account.role == "patient" or account.practitioner)
    return [one for one in left if one != scopes.FHIR_USER or has_resource]


def grant(app: Registration, approval: Approval, code: str, *, redirect_url: str, challenge: str, nonce: str) -> None:
    """Logs the grant, and stores the code that the app exchanges for its tokens. Raises `Refused`."""
    by, patient = approval.by, approval.patient
    account, granted = Account.objects.get(id=by.id), _lasting(approval)
    on_resources, personal = scopes.on_resources(granted), account.organisation_id is None
    earlier = _in_force(by.id, app.id, patient) if personal else []
    held = tokens.not_expired(by.id, app.id) if earlier and approval.declined else []
    wider = {one.grant for one in held if scopes.has_any(one.terms.scopes, approval.declined)}
    with ledger.transaction(by, ORGANISATION, *filter(None, [patient]), change_organisation=bool(earlier)) as chains:
        home, details = chains[ORGANISATION], {"app": app.name, "scopes": granted}
        time, withheld = home.context.time, _connect(chains[patient], approval, details) if patient else ()
        made = GrantSet(
            id=home.head.seq,
            app=app.id,
            account=by.id,
            end=time + (approval.days * DAY if scopes.OFFLINE in granted else _while_signed_in(granted)),
            patient=patient,
            in_context=scopes.reach_of(on_resources) if patient else Reach(),
            elsewhere=Reach() if personal else scopes.reach_of([one for one in on_resources if one.context == "user"]),
            withheld=withheld,
        )
        home.record("grant-app", changes=[made], details={} if patient else details)
        # Someone who now leaves something unticked means that for the app, and not only for its newest token.
        wider |= {one.id for one in earlier if not set(one.change.withheld) >= set(withheld)}
        _end(home, [one.id for one in earlier if one.id in wider], "a narrower grant")
        user = f"Patient/{patient}" if account.role == "patient" else f"Practitioner/{account.practitioner}"
        terms = TokenDetails(
            client_id=app.client_id, app_name=app.name, scopes=granted, end=made.end, launched=approval.launched,
            encounter=approval.encounter, user=user if scopes.FHIR_USER in granted else "",
            session=approval.session if scopes.ONLINE in granted else "",
            redirect_url=redirect_url, challenge=challenge, nonce=nonce,
        )  # fmt: skip
        through = replace(by, app=ThroughApp(app.id, made.id, patient, {}, {}))
        tokens.store(code, "code", through, terms, time=time, expires=time + CODE_MS)


def exchange(held: StoredToken, token: str, asked: Sequence[str]) -> IssuedTokens:
    """Exchanges a code or a refresh token. A second use means that it was copied, and ends the whole grant."""
    try:
        with ledger.organisation(held.actor) as home:
            issued = _issue(home, held, token, asked)
    except ledger.Refused:
        raise NotIssued("The grant has ended.") from None
    if issued is None:
        end_grant(held, f"its {'code' if held.kind == 'code' else 'refresh token'} was used twice")
        raise NotIssued("It has been used before, so all tokens of this grant have been revoked.")
    return issued


def end_grant(held: StoredToken, cause: str) -> None:
    """Ends a grant that the app has revoked or whose token was stolen. The event is logged in the user's name."""
    by = Actor(held.account, held.actor.via)
    try:
        _disconnect(by, [held.grant], held.patient, {"app": held.terms.app_name, "cause": cause})
    except ledger.Refused:  # the account can do nothing now, and its tokens must not come back with it
        AppToken.objects.filter(grant=held.grant).delete()


def cut_off(*, by: Actor, account: str, app: Registration, patient: str) -> None:
    """Ends an account's grants to an app for one chart, or for none. A patient may end their proxies' too."""
    if account != by.id:
        is_proxy = Account.objects.filter(id=account, role="proxy").exists()
        permissions = ledger.permissions(by, patient or ORGANISATION)
        if not (is_proxy and "self" in permissions.context.ties):
            with ledger.logging_refusals(by):
                permissions.refuse("disconnect-app" if patient else "end-grant", "that is someone else's app")
    if ids := [one.id for one in _in_force(account, app.id, patient)]:
        _disconnect(by, ids, patient, {"app": app.name, "cause": "it was cut off"})


def _lasting(approval: Approval) -> tuple[str, ...]:
    """Returns the approved scopes with only one of `offline_access` and `online_access`."""
    offline = approval.days and scopes.OFFLINE in approval.scopes
    return tuple(one for one in approval.scopes if one != (scopes.ONLINE if offline else scopes.OFFLINE))


def _while_signed_in(granted: Collection[str]) -> int:
    return ONLINE_MS if scopes.ONLINE in granted else CODE_MS + ACCESS_MS


def _connect(chart: Chain, approval: Approval, details: ledger.Details) -> tuple[str, ...]:
    """Logs the grant in the patient's chain, and returns the labels that it withholds."""
    chart.record("connect-app", kinds=["identity"], details=details)
    if chart.context.ties == {"proxy"}:
        notify(chart, own_accounts(chart), "A proxy connected an app to your record.", Link("apps", (chart.name,)))
    unticked = sorted(token for name, token in category_tokens(chart.keys).items() if name not in approval.categories)
    return (*_UNEXPLAINED, *unticked) if unticked else ()


def _issue(home: Chain, held: StoredToken, token: str, asked: Sequence[str]) -> IssuedTokens | None:
    """Spends the token and issues new ones. Returns None if it had been spent already."""
    terms, time = held.terms, home.context.time
    refresh = tokens.next_refresh_token(token) if held.kind == "refresh" else ""
    if not tokens.spend(held, token, refresh):
        return None
    app = registry.approved([held.app]).get(held.app)
    if time >= held.expires or app is None or not app.serves(held.employer):
        raise NotIssued("It has expired, or the app is no longer registered for this user.")
    if terms.session and not Session.objects.filter(pk=terms.session, expire_date__gt=timezone.now()).exists():
        raise NotIssued("The user has signed out.")
    try:
        allowed, granted = scopes.within(terms.scopes, app.scopes), scopes.within(asked, app.scopes)
    except BadScope:  # an upgrade has dropped a search parameter
        raise NotIssued("The scopes of this grant are no longer supported.") from None
    lasts = not {scopes.OFFLINE, scopes.ONLINE}.isdisjoint(allowed)
    if refresh and not lasts:
        raise NotIssued("The app is no longer registered for refresh tokens.")
    home.record("issue-app-token", details={"for": held.kind})
    terms = structs.replace(terms, app_name=app.name, redirect_url="", challenge="", nonce="")
    if lasts and not refresh:
        tokens.store(refresh := tokens.next_refresh_token(), "refresh", held.actor, terms, time=time, expires=terms.end)
    access, terms = tokens.new_token(), structs.replace(terms, scopes=tuple(granted))
    expires = min(time + ACCESS_MS, terms.end)
    tokens.store(access, "access", held.actor, terms, time=time, expires=expires)
    return IssuedTokens(access, refresh, held._replace(kind="access", terms=terms, issued=time, expires=expires))


def _in_force(account: str, app: str, patient: str) -> list[Grant]:
    return list(Grant.objects.filter(account=account, app=app, patient=patient, end__gt=clock.now()))


def _disconnect(by: Actor, ids: Collection[int], patient: str, details: dict[str, str]) -> None:
    with ledger.transaction(by, ORGANISATION, *filter(None, [patient]), change_organisation=True) as chains:
        if ids := list(Grant.objects.filter(id__in=ids).values_list("id", flat=True)):
            _end(chains[ORGANISATION], ids, details["cause"])
            if patient and chains[patient].exists:
                chains[patient].record("disconnect-app", details=details)


def _end(home: Chain, ids: Collection[int], cause: str) -> None:
    if ids:
        home.record("end-grant", changes=[GrantEnded(id_) for id_ in ids], details={"cause": cause})
        AppToken.objects.filter(grant__in=ids).delete()
