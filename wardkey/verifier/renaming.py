"""Takes the names out of a request, so that all requests that differ only in names are decided once.

The engine compares a handle, a consent's id or a selector with others, and never reads it. A million requests therefore
come down to a few hundred forms, where each user and consent would otherwise need a table of their own.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import json, structs

from policies.engine import Policy, Provision, Request, Verdicts
from policies.engine.context import DecisionContext
from policies.engine.events import Decided
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.engine.terms import ADDRESSED, UNRELEASED, Action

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


class Renaming:
    """Takes the names out of the consents in force, and puts them back into a decision that was made without them."""

    def __init__(self, consents: Iterable[tuple[str, Provision | None]], handles: frozenset[str]) -> None:
        self._aliases: dict[str, str] = {}  # of the selectors
        self._ids: dict[str, str] = {}  # by the rule that cites the consent's number
        forms: list[Provision] = []
        for id_, root in sorted(consents):
            if root:
                self._ids[_rule(len(forms))] = id_
                forms.append(_unnamed(root, handles, self._aliases))
        self.forms = tuple(forms)

    def restore(self, decided: Decided) -> Decided:
        ids, verdicts = self._ids, decided.verdicts
        rules = sorted([f"consent:{ids[rule]}" if rule in ids else rule for rule in decided.rules])
        if self._aliases:
            names = {alias: name for name, alias in self._aliases.items()}
            verdicts = {" ".join(sorted([names.get(x, x) for x in key.split()])): row for key, row in verdicts.items()}
        return structs.replace(decided, consents=tuple(ids.values()), rules=tuple(rules), verdicts=verdicts)


def decide_unnamed(context: DecisionContext, action: Action, purpose: str, forms: Iterable[Provision]) -> Decided:
    """What `context.decided` gives with these as its consents, for no kinds, before any record has added a row."""
    role = context.actor.role if context.actor else ""
    numbered = tuple((_rule(number).removeprefix("consent:"), root) for number, root in enumerate(forms))
    request = Request(role, _ASKER, purpose, action, context.ties, numbered, context.engine, context.delegation)
    return structs.replace(_decide(_as_it_concerns(context.policy, role), request), policy=context.policy_version)


@lru_cache(maxsize=64)
def _rule(number: int) -> str:
    """A rule cites the first of the consents that decide, so the numbers sort as the ids did."""
    return f"consent:{number:09}"


@lru_cache(maxsize=1024)
def _as_it_concerns(policy: Policy, role: str) -> Policy:
    """One object for all versions of the policy that agree on what `decide` reads for this role."""
    source = OPERATOR if role in FEED_ROLES else role
    roles = {source: policy.roles[source]} if source in policy.roles else {}
    return _interned(structs.replace(policy, roles=roles, emergency_minutes=5, handover_minutes=0).text())


@lru_cache(maxsize=1024)
def _interned(text: str) -> Policy:
    return json.decode(text, type=Policy)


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
        exceptions=provision.exceptions and tuple([_unnamed(one, handles, aliases) for one in provision.exceptions]),
    )


@lru_cache(maxsize=8192)
def _decide(policy: Policy, request: Request) -> Decided:
    check_size(request)
    return DecisionContext(0, policy, 0, None).decided(Verdicts(policy, request), ())
