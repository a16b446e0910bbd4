"""Deciding once for all requests that differ only in names.

The engine compares a handle, a consent's id or a selector with others, and never reads it. A million requests therefore
come down to a few hundred forms, where each user and consent would otherwise need a table of their own.
"""

from functools import lru_cache

from msgspec import json, structs

from policies.engine import Policy, Provision, Request, Verdicts
from policies.engine.context import DecisionContext
from policies.engine.events import Decided
from policies.engine.terms import ADDRESSED, UNRELEASED, Kind

# Rows of the table times provisions in force. Since version 2 the rules of acts keep a chart to an eighth of this.
# Version 1 had no limit, but would have spent minutes on each read of a chart that came near it.
MOST_WORK = 500_000_000

_ASKER, _OTHERS = frozenset({"asker"}), frozenset({"others"})


class TooLarge(Exception):
    pass


def check_size(request: Request, rows: int = 0) -> None:
    parts = [part for _, root in request.consents for part in root.walk()]
    if (rows + 2 * sum(part.selector is not None for part in parts) + 4) * (len(parts) + 10) > MOST_WORK:
        raise TooLarge(f"its consents and verdicts are past the {MOST_WORK:,} steps that this verifier replays")


def usual_decision(context: DecisionContext, logged: Decided, purpose: str) -> Decided:
    """What `context.decided` gives for this action and these kinds, before any record has added a row."""
    policy, version = context.policy, context.policy_version
    if context.consents:
        decided = _decide_unnamed(policy, context.request(logged.action, purpose))
        return structs.replace(decided, policy=version, kinds=logged.kinds)
    role = context.actor.role if context.actor else ""
    request = Request(role, _ASKER, purpose, logged.action, context.ties, (), context.engine)
    return _without_consents(policy, version, request, logged.kinds)


@lru_cache(maxsize=4096)
def _without_consents(policy: Policy, version: int, request: Request, kinds: tuple[Kind, ...]) -> Decided:
    decided = _decide(_as_it_concerns(policy, request.role), request)
    return structs.replace(decided, policy=version, kinds=kinds)


@lru_cache(maxsize=1024)
def _as_it_concerns(policy: Policy, role: str) -> Policy:
    """One object for all versions of the policy that agree on what `decide` reads for this role."""
    roles = {role: policy.roles[role]} if role in policy.roles else {}
    return _interned(structs.replace(policy, roles=roles, emergency_minutes=5).text())


@lru_cache(maxsize=1024)
def _interned(text: str) -> Policy:
    return json.decode(text, type=Policy)


@lru_cache(maxsize=1024)  # one look at a chart is several events
def _decide_unnamed(policy: Policy, request: Request) -> Decided:
    aliases: dict[str, str] = {}
    # A rule cites the first of the consents that decide, so their aliases keep their order.
    roots = (_unnamed(root, request.handles, aliases) for _, root in request.consents)
    numbered = tuple((f"{number:09}", root) for number, root in enumerate(roots))
    decided = _decide(_as_it_concerns(policy, request.role), request._replace(handles=_ASKER, consents=numbered))
    ids = tuple(id_ for id_, _ in request.consents)
    rules = (f"consent:{ids[int(rule[8:])]}" if rule.startswith("consent:") else rule for rule in decided.rules)
    verdicts = decided.verdicts
    if aliases:
        names = {alias: name for name, alias in aliases.items()}
        verdicts = {" ".join(sorted(names.get(one, one) for one in key.split())): row for key, row in verdicts.items()}
    return structs.replace(decided, consents=ids, rules=tuple(sorted(rules)), verdicts=verdicts)


def _unnamed(provision: Provision, handles: frozenset[str], aliases: dict[str, str]) -> Provision:
    recipients, selector = provision.recipients, provision.selector
    if not (recipients or selector or provision.exceptions):
        return provision
    if selector and selector not in (ADDRESSED, UNRELEASED):
        selector = aliases.setdefault(selector, f"#{len(aliases)}")
    return structs.replace(
        provision,
        recipients=recipients and (_OTHERS if recipients.isdisjoint(handles) else _ASKER),
        selector=selector,
        exceptions=tuple(_unnamed(one, handles, aliases) for one in provision.exceptions),
    )


@lru_cache(maxsize=8192)
def _decide(policy: Policy, request: Request) -> Decided:
    check_size(request)
    return DecisionContext(0, policy, 0, None).decided(Verdicts(policy, request), ())
