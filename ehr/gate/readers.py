"""Whether other people could see a record. Even a notification that names nobody would betray one that they can't."""

from collections.abc import Iterable
from copy import copy

from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.metadata.submissions import Submission
from ehr.notifications import own_accounts
from policies.actors import Actor
from policies.engine.events import AccountSet, RelationshipSet
from policies.ledger import Chain
from policies.models import Account


def readers(chain: Chain, record: str, accounts: Iterable[str], *, organisation: str | None = None) -> list[str]:
    """Those of the accounts that may read the record. A step of an act on this chain, inside its transaction."""
    metadata = vault.by_id(chain.keys, [record])[record].metadata
    people = Account.objects.filter(id__in=accounts)
    people = people.filter(organisation=organisation) if organisation else people
    return [one.id for one in people if access_of(chain, one.standing).shows(metadata)]


def patient_if_reader(chain: Chain, record: str) -> list[str]:
    """The patient's own accounts, unless the record has not been released to them."""
    return readers(chain, record, own_accounts(chain))


def filed_as(chain: Chain, submission: Submission) -> str:
    """The id of a record other than the Patient, for a step that commits with it."""
    return submission.record or vault.record_id(chain.keys, submission.source, submission.type, submission.key)


def access_of(chain: Chain, standing: AccountSet, *supposed: RelationshipSet) -> ChartAccess:
    """For asking the engine only: nothing is ever logged on it."""
    theirs, context = copy(chain), chain.context
    theirs.actor = Actor(standing.id, "supposed")
    theirs.context = context._replace(actor=standing, relationships=[*context.relationships, *supposed])
    return ChartAccess(theirs, "read")
