"""Naming, changing and ending proxies.

A proxy's access has two parts: a relationship with an end date, and a Consent that opens or withholds each category.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils.timezone import get_default_timezone, localdate

from audit.models import Event
from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.consent.drafting import Days, Draft, Named, build
from ehr.consent.recording import active_consents, store, withdrawal
from ehr.fhir.codec import Resource
from ehr.fhir.dates import span
from ehr.fhir.elements import text
from ehr.gate.changes.proxy_ties import birth_date_for_proxy, end_proxy_access
from ehr.metadata.labels import CATEGORIES
from ehr.metadata.submissions import Submission
from ehr.notifications import Link, notify, own_accounts
from ehr.periods import day_of
from ehr.provisions.proxy_cards import KEY_PREFIX, SYSTEM, proxy_of
from policies import ledger
from policies.accounts import invitations
from policies.actors import Actor
from policies.engine.events import RelationshipSet
from policies.engine.terms import Kind
from policies.ledger import Chain
from policies.models import Account

MOST_PROXIES, MOST_CHANGES_A_DAY, LONGEST_YEARS = 10, 50, 10
_KINDS: tuple[Kind] = ("consent",)
_NEWS = "The hospital named a proxy for you, or changed what one can see."


class ProxyError(ValueError):
    """The message is for the one who asked."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    until: date  # the last day
    opened: Collection[str] = ()  # sensitive categories; the others are withheld, whatever another consent permits


class Invited(NamedTuple):
    account: Account
    code: str  # for the first sign-in; it is not kept, so show it now


class Limit(NamedTuple):
    last_day: date
    minor: bool


def limit_for(patient: Resource) -> Limit:
    """A child's proxy ends the day before they come of age. An adult's must be renewed now and then."""
    today = localdate()
    try:
        born = day_of(span(text(patient, "birthDate"), get_default_timezone())[0])
    except (ValueError, OverflowError):
        born = None
    if born and born <= today < (of_age := _years_after(born, settings.WARDKEY_AGE_OF_MAJORITY)):
        return Limit(of_age - timedelta(days=1), minor=True)
    return Limit(_years_after(today, LONGEST_YEARS), minor=False)


def enrol_proxy(chain: Chain, account: Account, until: date | None = None) -> date:
    """The operator's step in opening a proxy's account. Returns the last day: in a year, or before coming of age.

    The operator doesn't speak for the patient, so no consent is made. The policy withholds sensitive categories.
    """
    limit = limit_for({"birthDate": birth_date_for_proxy(chain)})
    until = until or min(limit.last_day, _years_after(localdate(), 1))
    _check_end(until, limit)
    _tie(chain, account, until)
    notify(chain, own_accounts(chain), _NEWS, Link("consents", (chain.name,)))
    return until


def invite_proxy(*, by: Actor, patient: str, name: str, terms: Terms) -> Invited:
    """Opens an account for someone who has none. Nobody can use it until the code is redeemed."""
    _check(by, patient, terms)
    with ledger.transaction(by, ORGANISATION, patient, change_organisation=True) as chains:
        named = Account.objects.filter(id__in=_proxies(chains[patient]))
        if name.casefold() in (one.display_name.casefold() for one in named):
            raise ProxyError("Someone of that name is a proxy already.")
        account, code = invitations.invite(chains[ORGANISATION], name)
        _tie(chains[patient], account, terms.until)
    # Were this step lost, the proxy would have no sensitive category, as the policy gives them none.
    store(by, patient, [_consent(patient, account, terms)], news=_NEWS)
    return Invited(account, code)


def name_proxy(*, by: Actor, patient: str, account: Account, terms: Terms) -> None:
    """Names someone who has a proxy's account, or changes their terms. The tie and the consent change together."""
    _check(by, patient, terms)
    if account.role != "proxy" or not account.is_active:
        raise ProxyError("Only an active proxy's account can be named.")
    store(by, patient, [_consent(patient, account, terms)], lambda chain: _tie(chain, account, terms.until), _NEWS)


def end_proxy(*, by: Actor, patient: str, account: Account) -> None:
    """Access ends first, in the linked charts too, so that nothing which fails afterwards can leave it open."""
    end_proxy_access(by, patient, account.id)
    if terms := [one for one in active_consents(by, patient) if proxy_of(one) == account.id]:
        store(by, patient, [withdrawal(one, localdate()) for one in terms], news=_NEWS)


def renew_invitation(*, by: Actor, patient: str, account: Account) -> str:
    """A new code for a proxy who has never signed in. An account in use may serve others, so it never gets one."""
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        chain.record("name-proxy", details={"invited again": account.id}, kinds=_KINDS)
        if account.id not in _proxies(chain) or not (code := invitations.renew(account)):
            chain.refuse("name-proxy", "no such proxy is waiting for a first sign-in", kinds=_KINDS)
        return code


def last_day(end: int) -> date:
    """Returns the last day of a period that ends at this time."""
    return day_of(end - 1)


def _check(by: Actor, patient: str, terms: Terms) -> None:
    identity = gate.read(by, gate.Search(patient, ["Patient"])).resources
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        role = chain.context.role
        if not (identity and role and "name-proxy" in role.powers and "consent" in chain.verdicts("write").kinds):
            chain.refuse("name-proxy", "the rules do not permit it", kinds=_KINDS)
    if not set(terms.opened) <= set(CATEGORIES):
        raise ProxyError("There is no such sensitive category.")
    _check_end(terms.until, limit_for(identity[0]))


def _check_end(until: date, limit: Limit) -> None:
    if until < localdate():
        raise ProxyError("The end date has passed.")
    if until > limit.last_day:
        why = "the day before the patient comes of age" if limit.minor else f"{LONGEST_YEARS} years from now"
        raise ProxyError(f"The latest end date is {limit.last_day.day} {limit.last_day:%B %Y}, {why}.")


def _proxies(chain: Chain) -> set[str]:
    now = chain.context.time
    ties = (one for one in chain.context.relationships if one.tie == "proxy" and one.holds_at(now))
    return {one.holder.removeprefix("user:") for one in ties}


def _tie(chain: Chain, account: Account, until: date) -> None:
    # The limits are on adding someone. Narrowing or ending a proxy must always be possible.
    if account.id not in (others := _proxies(chain)):
        if len(others) >= MOST_PROXIES:
            raise ProxyError(f"A patient can have {MOST_PROXIES} proxies at a time. End one first.")
        today = Event.objects.filter(act="name-proxy", time__gt=chain.context.time - 86_400_000, chain=chain.name)
        if today.filter(outcome="permit").count() >= MOST_CHANGES_A_DAY:
            raise ProxyError("Proxies have been changed too often today. Try again tomorrow.")
    end = span(until.isoformat(), get_default_timezone())[1]
    chain.record("name-proxy", changes=[RelationshipSet("proxy", f"user:{account.id}", end=end)], kinds=_KINDS)


def _consent(patient: str, account: Account, terms: Terms) -> Submission:
    today = localdate()
    opened = tuple(one for one in CATEGORIES if one in terms.opened)
    withheld = tuple(one for one in CATEGORIES if one not in terms.opened)
    parts = [Draft(effect="permit", signed=today, categories=opened)] if opened else []
    parts += [Draft(effect="deny", signed=today, categories=withheld)] if withheld else []
    draft = Draft(
        effect="permit",
        signed=today,
        recipients=(Named(f"user:{account.id}", account.display_name),),
        validity=Days(last=terms.until),
        exceptions=tuple(parts),
    )
    consent = build(draft, patient) | {"identifier": [{"system": SYSTEM, "value": account.id}]}
    return Submission(consent, KEY_PREFIX + account.id)


def _years_after(day: date, years: int) -> date:
    """From 29 February it is the 28th: the earlier reading."""
    return day.replace(year=day.year + years, day=28 if (day.month, day.day) == (2, 29) else day.day)
