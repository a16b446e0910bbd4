"""Telling people that something has happened.

    notify(chain, in_role("billing"), "A claim was denied.", Link("claim", (claim,)))

A notification is read without the gate, by whoever holds the account by then. So it says what happened, and never to
whom or why: no patient's name and nothing from a chart. Its link leads to a page that asks the gate.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ehr.models import Notification
from policies.accounts import contacts
from policies.actors import Actor
from policies.engine.terms import Power
from policies.ledger import Chain, Permissions
from policies.models import Account
from privacy.models import DataKey

PAGE = 50
_PADDING = 256  # so that a row's length does not tell its words


class Link(NamedTuple):
    route: str  # the name of one of the portal's routes
    arguments: tuple[str, ...] = ()


class Notice(NamedTuple):
    id: int
    time: int
    text: str
    link: Link | None
    new: bool


def notify(chain: Chain, accounts: Iterable[str], text: str, link: Link | None = None) -> None:
    """Call it inside the transaction of an act on this chain. The actor is not notified of their own act."""
    content = msgspec.json.encode((text, link))
    content += b" " * (-len(content) % _PADDING)
    seal, time = chain.keys.details.seal, chain.context.time
    told = sorted(set(accounts) - {chain.actor.id})
    Notification.objects.bulk_create(
        Notification(account=account, owner=chain.name, time=time, sealed=seal(content, _place(account, time)))
        for account in told
    )
    contacts.post(told, "news")


def _place(account: str, time: int) -> str:
    return f"notification/{account}/{time}"


def in_role(*roles: str) -> list[str]:
    """Returns the active people who hold one of these roles, in any organisation."""
    return list(Account.objects.filter(role__in=roles, is_active=True, service=False).values_list("id", flat=True))


def with_power(chain: Permissions, power: Power) -> list[str]:
    """Returns the people whose role has this power. Unlike a role's name, a power outlasts a change of policy."""
    return in_role(*(name for name, role in chain.context.policy.roles.items() if power in role.powers))


def own_accounts(chain: Chain) -> list[str]:
    """Returns the patient's own accounts, without proxies: even the fact of an event could reveal withheld care."""
    ties, time = chain.context.relationships, chain.context.time
    return [one.holder.removeprefix("user:") for one in ties if one.tie == "self" and one.holds_at(time)]


def unread_count(account: str) -> int:
    return Notification.objects.filter(account=account, seen=False).count()


def read_notifications(*, by: Actor, before: int | None = None) -> list[Notice]:
    """Returns a page of the actor's notifications, newest first, and marks them as seen."""
    own = Notification.objects.filter(account=by.id).order_by("-id")
    rows = list((own if before is None else own.filter(id__lt=before))[:PAGE])
    keys = {key.owner: key.unwrap() for key in DataKey.objects.filter(owner__in={row.owner for row in rows})}
    notices = []
    for row in rows:
        if row.owner in keys:  # unless the patient has just been erased
            content = keys[row.owner].details.open(bytes(row.sealed), _place(row.account, row.time))
            text, link = msgspec.json.decode(content, type=tuple[str, Link | None])
            notices.append(Notice(row.id, row.time, text, link, not row.seen))
    if unseen := [row.id for row in rows if not row.seen]:
        Notification.objects.filter(id__in=unseen).update(seen=True)
    return notices
