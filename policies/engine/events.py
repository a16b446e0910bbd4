"""Events as they are logged: the decision that was made, and the changes of state that came with it.

All of it is pseudonymous. Names, reasons and query text travel in `sealed` fields, encrypted under the chain's key.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from audit.tlog.entry import Entry
from policies.engine import Provision
from policies.engine.terms import Action, Field, Kind, OrganisationKind, Tie

HOME = "home"  # the id of the hospital that runs this Wardkey

# The prefixes of the handles to which a patient can be assigned.
WARD, STAFF_NUMBER, DEPARTMENT = "ward:", "number:", "role:"

Period = tuple[int, int]  # in milliseconds since 1970; the start is inclusive and the end is not

Bond = Tie | Literal["link"]  # a link is with another chart of the same person, and no rule can name it


class _Change(Struct, frozen=True, tag_field="is", forbid_unknown_fields=True, omit_defaults=True):
    pass


class OrganisationSet(_Change, frozen=True, tag="organisation"):
    id: str
    kind: OrganisationKind
    sealed: bytes  # its name


class AccountSet(_Change, frozen=True, dict=True, tag="account"):
    id: str
    role: str
    organisation: str | None
    groups: tuple[str, ...] = ()
    active: bool = True
    wards: tuple[str, ...] = ()  # the ids of those of which it is a member
    staff_number: str = ""  # a keyed hash of the code by which other systems name this practitioner

    @cached_property
    def handles(self) -> frozenset[str]:
        """The names under which relationships and consents can refer to this account."""
        own = [f"user:{self.id}", f"role:{self.role}", *(f"group:{group}" for group in self.groups)]
        own += [WARD + ward for ward in self.wards]
        if self.staff_number:
            own.append(STAFF_NUMBER + self.staff_number)
        return frozenset([*own, f"org:{self.organisation}"] if self.organisation else own)


class WardSet(_Change, frozen=True, tag="ward"):
    id: str
    sealed: bytes  # its code and its name


class Duty(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Someone's shifts on one ward, or the periods in which they stand in for one of a colleague's handles."""

    holder: str
    periods: tuple[Period, ...]  # in order
    guest: bool = False  # the shifts hold without membership of the ward
    colleague: str = ""  # the account that is covered for


class RotaSet(_Change, frozen=True, tag="rota"):
    """All of an account's duties. They replace those before."""

    account: str
    duties: tuple[Duty, ...]


Credential = Literal["invitation", "password", "address", "second-factor", "client"]


class CredentialsSet(_Change, frozen=True, tag="credentials"):
    """Someone other than its holder changes what opens an account, or widens the terms of a client."""

    account: str
    kind: Credential
    sealed: bytes = b""  # the particulars, such as an address or a public key


class AccountRequested(_Change, frozen=True, tag="account-request"):
    """A change that waits for an officer. An account has one at most, and any other change to the account ends it."""

    account: AccountSet
    credentials: CredentialsSet | None = None

    @property
    def changes(self) -> tuple[AccountSet | CredentialsSet, ...]:
        return (self.account, self.credentials) if self.credentials else (self.account,)


class AccountRequestClosed(_Change, frozen=True, tag="account-request-closed"):
    account: str
    seq: int  # of the event that made the request


class WaitingRequest(NamedTuple):
    """A request, with the place, actor and time of the event that made it."""

    seq: int
    by: str
    time: int
    request: AccountRequested


AccountChange = AccountSet | CredentialsSet | AccountRequested | AccountRequestClosed


def account_of(change: AccountChange) -> str:
    if isinstance(change, AccountRequested):
        return change.account.id
    return change.id if isinstance(change, AccountSet) else change.account


class MappingSet(_Change, frozen=True, tag="mapping"):
    """What the members of a staff directory's group get. A group has at most one that holds, and one that waits."""

    group: str
    approved: bool
    provisioner: str  # the account with which that directory calls
    role: str = ""
    wards: tuple[str, ...] = ()


class MappingEnded(_Change, frozen=True, tag="mapping-ended"):
    group: str
    approved: bool


MappingChange = MappingSet | MappingEnded


class AppSet(_Change, frozen=True, tag="app"):
    """A SMART app. It has at most one registration that holds or has been removed, and one that waits."""

    id: str
    status: Literal["waiting", "approved", "removed"]
    origins: tuple[str, ...]  # keyed hashes of those from which a browser may call the API
    sealed: bytes  # its name, client id, addresses, scopes and credentials


class AppRequestClosed(_Change, frozen=True, tag="app-request-closed"):
    id: str


class Reach(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The kinds of record that an app's scopes cover. Their types and filters are sealed."""

    reads: tuple[Kind, ...] = ()
    writes: tuple[Kind, ...] = ()


class GrantSet(_Change, frozen=True, tag="grant"):
    """A user lets an app act in their name."""

    id: int  # the `seq` of its event
    app: str
    account: str
    end: int
    patient: str = ""  # the chart on which the app was opened
    in_context: Reach = Reach()  # in that chart
    elsewhere: Reach = Reach()
    withheld: tuple[str, ...] = ()  # labels, in that chart


class GrantEnded(_Change, frozen=True, tag="grant-ended"):
    id: int


AppChange = AppSet | AppRequestClosed | GrantSet | GrantEnded


class PolicyProposed(_Change, frozen=True, tag="proposal"):
    base: int  # the version that it would replace
    text: str


class PolicyRejected(_Change, frozen=True, tag="proposal-rejected"):
    account: str  # whose proposal is dropped


class PolicySet(_Change, frozen=True, tag="policy"):
    version: int
    text: str


class RelationshipSet(_Change, frozen=True, tag="relationship"):
    """A holder (user:ID or org:ID) has at most one relationship of each tie with a patient."""

    tie: Bond
    holder: str
    start: int | None = None
    end: int | None = None

    def holds_at(self, time: int) -> bool:
        return (self.start is None or self.start <= time) and (self.end is None or time < self.end)


class RelationshipEnded(_Change, frozen=True, tag="relationship-ended"):
    tie: Bond
    holder: str


class AssignmentSet(_Change, frozen=True, tag="assignment"):
    """A record assigns its patient to a ward, a practitioner or a department. An assignment to a ward is a stay."""

    record: str
    holder: str
    by: str  # the account that began it
    since: int  # as the record says, for pages. It holds from its event.
    end: int | None = None  # the policy's handover follows it


class AssignmentEnded(_Change, frozen=True, tag="assignment-ended"):
    """Ends an assignment at once, with no handover."""

    record: str
    holder: str


class ConsentSet(_Change, frozen=True, tag="consent"):
    id: str
    provision: Provision
    sealed: bytes  # the terms of its selectors


class ConsentEnded(_Change, frozen=True, tag="consent-ended"):
    id: str


class RecordsWritten(_Change, frozen=True, tag="records"):
    """(record id, version, salted commitment to its content and labels). A relabelling repeats the version."""

    records: tuple[tuple[str, int, str], ...]


class HoldSet(_Change, frozen=True, tag="hold"):
    held: bool


class Erased(_Change, frozen=True, tag="erased"):
    master: int  # the newest master key that ever wrapped the patient's key


class MasterKeyChanged(_Change, frozen=True, tag="master-key"):
    version: int
    retired: bool


class TransferSigned(_Change, frozen=True, tag="transfer"):
    id: str
    digest: str  # SHA-256 of the transcript that the recipient of an asymmetric export signed


class LeakClaimed(_Change, frozen=True, tag="claim"):
    id: str  # of the transfer
    digest: str  # SHA-256 of the hospital's signed claim


Use = Literal["statistic", "extract", "training"]


class BudgetSet(_Change, frozen=True, tag="budget"):
    """Epsilon is in millionths and delta in millionths of millionths, here and below."""

    population: str
    epsilon: int
    delta: int
    share: int  # of epsilon, for each account that has none of its own
    unreviewed: int  # the largest request that needs no approval


class ShareSet(_Change, frozen=True, tag="share"):
    population: str
    account: str
    epsilon: int | None


class Requested(_Change, frozen=True, tag="requested"):
    id: str
    population: str
    use: Use
    epsilon: int
    delta: int = 0
    rho: int = 0  # its cost in zCDP, in millionths of millionths, if it has one
    payer: str = ""  # whose share pays, if not the requester's


class Charged(_Change, frozen=True, tag="charged"):
    id: str


class Declined(_Change, frozen=True, tag="declined"):
    id: str


class CohortRead(_Change, frozen=True, tag="cohort"):
    """Some of the patients whose data a charged request could use, as `policies.engine.cohorts` packs them."""

    id: str
    members: bytes


class Released(_Change, frozen=True, tag="released"):
    id: str
    digest: str  # SHA-256 of the signed release


BudgetChange = BudgetSet | ShareSet | Requested | Charged | Declined | CohortRead | Released

AssignmentChange = AssignmentSet | AssignmentEnded
PatientChange = RelationshipSet | RelationshipEnded | AssignmentChange | ConsentSet | ConsentEnded | HoldSet | Erased
PolicyChange = PolicyProposed | PolicyRejected | PolicySet
OrganisationChange = OrganisationSet | AccountChange | WardSet | RotaSet | PolicyChange | BudgetChange
# No decision and no projected table depends on these.
Announcement = RecordsWritten | MasterKeyChanged | TransferSigned | LeakClaimed

Change = PatientChange | OrganisationChange | MappingChange | AppChange | Announcement


class Decided(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the engine was asked and what it answered."""

    engine: int
    policy: int
    action: Action
    kinds: tuple[Kind, ...]  # asked for, which says nothing of what the patient has
    ties: tuple[Tie, ...]
    consents: tuple[str, ...]
    verdicts: Mapping[str, Mapping[Kind, int]]
    rules: tuple[str, ...]
    fields: tuple[Field, ...]
    wards: tuple[str, ...] = ()  # through which the actor had the patient in their care


class Event(Entry, kw_only=True, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    app: str = ""  # through which the actor acted
    grant: int = 0  # under which that app did
    decided: Decided | None = None
    released: str | None = None  # salted commitment to the record versions that were released
    changes: tuple[Change, ...] = ()
    sealed: bytes | None = None
