"""Reads all that a decision depends on, in one SQL statement for up to 2,000 chains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from audit import sql
from audit.chains import NEXT_ORGANISATION_SEQ
from audit.tlog.entry import Head
from policies.engine import Policy, Provision, read_policy
from policies.engine.events import AccountSet, AssignmentSet, GrantSet, RelationshipSet, RotaSet
from policies.models import read_rota

# Rows of nine shapes share the columns: what, chain, three texts, three numbers, two blobs.
# The last event is joined by its id. Joined by chain, PostgreSQL's plan for short chains reads all of a long one.
_QUERY = f"""
SELECT 'chain', k.owner, '', '', '', CAST(k.master AS bigint), e.seq, e.time, k.wrapped, e.hash
  FROM privacy_datakey k LEFT JOIN audit_event e
    ON e.id = (SELECT id FROM audit_event WHERE chain = k.owner ORDER BY seq DESC LIMIT 1)
 WHERE k.owner {{chains}}
UNION ALL
SELECT 'tie', patient, tie, holder, '', starts, ends, NULL, NULL, NULL
  FROM policies_relationship WHERE patient {{chains}}
UNION ALL
SELECT 'assignment', patient, record, holder, made_by, since, ends, NULL, NULL, NULL
  FROM policies_assignment WHERE patient {{chains}}
UNION ALL
SELECT 'consent', patient, id, provision, '', NULL, NULL, NULL, sealed, NULL
  FROM policies_consent WHERE patient {{chains}}
UNION ALL
SELECT 'hold', patient, '', '', '', NULL, NULL, NULL, NULL, NULL
  FROM policies_retention WHERE held AND patient {{chains}}
UNION ALL
SELECT 'outdated', owner, '', '', '', NULL, NULL, NULL, NULL, NULL
  FROM ehr_outdatedchart WHERE owner {{chains}}
UNION ALL
SELECT 'actor', '', role, organisation_id, "groups" || '/' || wards || '/' || staff_number,
       CAST(is_active AS integer), NULL, NULL, NULL, NULL
  FROM policies_account WHERE id = %s
UNION ALL
SELECT 'rota', '', duties, '', '', NULL, NULL, NULL, NULL, NULL
  FROM policies_rota WHERE account = %s
UNION ALL
SELECT 'policy', '', text, '', '', version, {NEXT_ORGANISATION_SEQ}, NULL, NULL, NULL
  FROM policies_policyversion WHERE version = (SELECT max(version) FROM policies_policyversion)
"""
_AND_THE_GRANT = """UNION ALL
SELECT 'grant', '', g.text, '', '', NULL, NULL, NULL, NULL, NULL
  FROM policies_grant g JOIN policies_app a ON a.id = g.app AND a.status = 'approved' WHERE g.id = %s
"""


@dataclass
class ChainState:
    head: Head = field(default_factory=Head)
    key: tuple[bytes, int] | None = None  # wrapped, and by which master; None if there is no such patient
    relationships: list[RelationshipSet] = field(default_factory=list)
    consents: dict[str, Provision] = field(default_factory=dict)
    sealed_terms: dict[str, bytes] = field(default_factory=dict)
    held: bool = False
    outdated: bool = False  # its labels are from an earlier vocabulary. Read here, so that asking costs no statement.
    assignments: list[AssignmentSet] = field(default_factory=list)


@dataclass
class State:
    policy: Policy
    policy_version: int
    actor: AccountSet | None
    chains: dict[str, ChainState]
    organisation_seq: int  # of the organisation's next event
    rotas: dict[str, RotaSet] = field(default_factory=dict)  # the actor's, if they have one
    grant: GrantSet | None = None  # under which an app acts, unless it has been ended or the app removed


@lru_cache(maxsize=4096)
def _provision(text: str) -> Provision:
    return msgspec.json.decode(text, type=Provision)


def read_state(actor: str, chains: Sequence[str], grant: int | None = None) -> State:
    rows: list[sql.Row] = []
    query, own = (_QUERY, [actor, actor]) if grant is None else (_QUERY + _AND_THE_GRANT, [actor, actor, grant])
    for some in sql.chunks(dict.fromkeys(chains or [""])):
        test, arguments = sql.one_of(some)
        rows += sql.rows(query.format(chains=test), [*arguments * 6, *own])
    states: dict[str, ChainState] = defaultdict(ChainState)
    account, policy, rotas, granted = None, ("", 0, 0), {}, None
    for what, chain, text1, text2, text3, number1, number2, number3, blob1, blob2 in rows:
        match what:
            case "chain":
                states[chain].key = bytes(blob1), number1
                if blob2 is not None:
                    states[chain].head = Head(number2 + 1, blob2.hex(), number3)
            case "tie":
                states[chain].relationships.append(RelationshipSet(text1, text2, number1, number2))
            case "assignment":
                states[chain].assignments.append(AssignmentSet(text1, text2, text3, number1, number2))
            case "consent":
                states[chain].consents[text1] = _provision(text2)
                states[chain].sealed_terms[text1] = bytes(blob1)
            case "hold":
                states[chain].held = True
            case "outdated":
                states[chain].outdated = True
            case "actor":
                groups, wards, staff_number = text3.rsplit("/", 2)
                account = AccountSet(
                    actor, text1, text2, tuple(groups.split()), bool(number1), tuple(wards.split()), staff_number
                )
            case "rota":
                rotas[actor] = read_rota(actor, text1)
            case "grant":
                granted = msgspec.json.decode(text1, type=GrantSet)
            case "policy":
                policy = text1, number1, number2
    return State(read_policy(policy[0]), policy[1], account, states, policy[2], rotas, granted)
