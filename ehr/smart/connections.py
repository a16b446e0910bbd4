"""Which apps are connected now, and what apps have read in a chart according to its log."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from audit.models import Event as Row
from ehr.gate.consent_terms import category_tokens
from ehr.oversight.admission import admit
from ehr.smart import registry, tokens
from ehr.smart.registry import Registration
from ehr.smart.tokens import StoredToken
from policies import ledger
from policies.actors import ANY_TYPE, Actor
from policies.engine.acts import ACTS
from policies.ledger import history
from policies.models import Account, App, Grant

MOST_EVENTS = 5000  # of a chart's latest, among which the apps' are sought


class Connection(NamedTuple):
    """All of one account's grants to one app, for one chart or for none, whose tokens still work."""

    app: Registration
    account: Account
    patient: str
    scopes: list[str]
    withheld: frozenset[str]  # the labels that every one of them withholds
    until: int


@dataclass
class Use:
    """What one app has done in a chart in one account's name."""

    app: str
    account: Account
    last: int
    requests: int = 0
    read: set[str] = field(default_factory=set)  # resource types, or ANY_TYPE
    wrote: bool = False


class ChartApps(NamedTuple):
    connections: list[Connection]
    uses: list[Use]  # the latest first
    since: int | None  # the start of the time that `uses` covers, if the log goes further back
    categories: dict[str, str]  # the label of each in this chart


def connections_of(by: Actor) -> list[Connection]:
    return _connections(tokens.in_use("account", by.id))


def in_chart(by: Actor, patient: str) -> ChartApps:
    """Returns a chart's connected apps and their use. A proxy gets only their own. Raises `Refused`."""
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        sees_all = admit(chain, "read-access-log", "log", {"apps": True})
    events = Row.objects.filter(chain=patient) if sees_all else Row.objects.filter(chain=patient, actor=by.id)
    rows = list(events.filter(outcome="permit").order_by("-seq").values_list("time", "data")[:MOST_EVENTS])
    made = [history.decode(data) for _, data in rows if b'"app":' in bytes(data)]
    apps, people = App.registered(one.app for one in made), Account.objects.in_bulk({one.actor for one in made})
    uses: dict[tuple[str, str], Use] = {}
    for event in (one for one in made if one.app in apps):
        if (event.app, event.actor) not in uses:
            uses[event.app, event.actor] = Use(apps[event.app].name, people[event.actor], event.time)
        use = uses[event.app, event.actor]
        use.requests += 1
        if ACTS[event.act].action == "read":
            default = ["AuditEvent" if event.act == "read-access-log" else ANY_TYPE]
            use.read.update(ledger.open_details(event, chain.keys).get("types") or default)
        else:
            use.wrote = True
    held = (one for one in tokens.in_use("patient", patient) if sees_all or one.account == by.id)
    since = rows[-1][0] if len(rows) == MOST_EVENTS else None
    return ChartApps(_connections(held), list(uses.values()), since, category_tokens(chain.keys))


def _connections(held: Iterable[StoredToken]) -> list[Connection]:
    grouped = defaultdict(list)
    for one in held:
        grouped[one.app, one.account, one.patient].append(one)
    apps, people = registry.approved({key[0] for key in grouped}), Account.objects.in_bulk({key[1] for key in grouped})
    grants = Grant.objects.in_bulk({one.grant for some in grouped.values() for one in some})
    found = []
    for (app, account, patient), some in grouped.items():
        withheld = [frozenset(grants[one.grant].change.withheld) for one in some if one.grant in grants]
        if app in apps and withheld:
            scopes = list(dict.fromkeys(scope for one in some for scope in one.terms.scopes))
            until = max(one.expires for one in some)
            found.append(
                Connection(apps[app], people[account], patient, scopes, frozenset.intersection(*withheld), until)
            )
    return sorted(found, key=lambda one: (one.app.name.casefold(), one.account.id, one.patient))
