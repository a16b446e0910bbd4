"""Opening and changing accounts."""

import re
import secrets
from collections.abc import Callable, Iterable
from unicodedata import bidirectional, category

from django.contrib.auth.hashers import make_password
from django.db.models import F, QuerySet
from msgspec import structs

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.accounts import contacts
from policies.accounts.organisations import introduce
from policies.actors import Actor
from policies.engine import Policy
from policies.engine.acts import PERSONAL_ROLES, proxy_account_id
from policies.engine.events import HOME, AccountSet, Change, CredentialsSet, RelationshipSet
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.models import Account, Challenge, Contact, Invitation, Organisation, SingleSignOn, Token, seal_name
from policies.wards.wards import staff_number_of, ward_ids

LONGEST_ADDRESS, LONGEST_NAME = 300, 200

_USERNAME = re.compile(r"[\w.@+'#-]{1,150}")  # a directory's names are e-mail addresses, and Entra's guests have a #
_RESERVED = re.compile(r"(proxy|[0-9a-f]{16})-\d+", re.IGNORECASE)  # the names of accounts yet to be opened
_GROUP = re.compile(r"[A-Za-z0-9.-]{1,64}")
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # these could disguise a name

Then = Callable[[ledger.Chain, Account], None]  # a further step, in the same transaction


class AccountError(ValueError):
    """The request can't be carried out; the message says why."""


class NameTaken(AccountError):
    pass


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def find_account(username: str) -> Account:
    """Finds the account with this user name, or else the program with this client id."""
    if _USERNAME.fullmatch(name := username.lower()):
        for found in (Account.objects.filter(username=name), Account.objects.filter(id=name, service=True)):
            if account := found.first():
                return account
    raise AccountError(f"there is no user {username!r}")


def all_accounts(*, by: Actor) -> list[Account]:
    with ledger.organisation(by) as home:
        home.record("administer", details={"listed": "accounts"})
    return list(in_reach(by).select_related("organisation").order_by("username"))


def in_reach(by: Actor) -> QuerySet[Account]:
    """Patients' and proxies' accounts are the operator's alone to list or change, as are programs in a feed's role.

    The account of a feed that Wardkey runs itself, whose name has a colon, is managed with that feed.
    """
    hidden = [OPERATOR] if by.id == OPERATOR else [OPERATOR, *PERSONAL_ROLES, *FEED_ROLES]
    return Account.objects.exclude(role__in=hidden).exclude(username__contains=":")


def require_reach(home: ledger.Chain, account: str) -> Account:
    """Returns the account, within an act on it. One that is out of reach is refused as if it were missing."""
    found = in_reach(home.actor).filter(id=account).first() if account.replace("-", "").isalnum() else None
    return found or home.refuse("administer", "no such account")


def look_up(home: ledger.Chain, account: str) -> Account:
    """Logs that an administrator looked at the account, and returns it if it is within their reach."""
    home.record("administer", details={"looked at": account[:32]})
    return require_reach(home, account)


def add_account(
    *,
    by: Actor,
    username: str | None,
    role: str,
    name: str = "",
    password: str | None = None,
    organisation: str | None = None,
    patient: str | None = None,
    groups: Iterable[str] = (),
    practitioner: str = "",
    staff_number: str = "",
    wards: Iterable[str] = (),
    service: bool = False,
    email: str = "",
    then: Then | None = None,
    locking: Iterable[str] = (),  # the charts on which `then` acts
) -> Account:
    """`patient` is the chart of someone in the role of patient. A proxy is tied to one by `name_proxy`.

    Without a `username`, the account goes by its id until its user chooses one. `email` is taken as confirmed.
    `practitioner` is the id of their directory entry, and `wards` are codes. `staff_number` is as other systems write
    it, with its source if `ehr.gate.stays.staff_numbers.identify` has added one.
    """
    if (role == "patient") != bool(patient):
        raise AccountError("a patient's account, and no other, needs the id of their chart")
    if role in FEED_ROLES and not service:
        raise AccountError(f"only a program has the role {role}; see `wardkey client add`")
    check_address(email, inviter=by.id)
    hashed = make_password(password)
    with ledger.transaction(by, ORGANISATION, *filter(None, [patient, *locking]), change_organisation=True) as chains:
        home = chains[ORGANISATION]
        settings, changes = new_account(home.context.policy, role, organisation)
        settings = with_memberships(
            settings, groups=groups, practitioner=practitioner, staff_number=staff_number, wards=ward_ids(wards)
        )
        home.record("administer", changes=[*changes, settings])
        if patient:
            chains[patient].record("enrol", changes=[RelationshipSet("self", f"user:{settings.id}")])
        username = settings.id if username is None else username
        account = give_credentials(settings.id, username, name, hashed, practitioner=practitioner, service=service)
        contacts.set_address(account.id, email, confirmed=True)
        if then:
            then(home, account)
        return account


def add_proxy_account(home: ledger.Chain, *, username: str, name: str, hashed_password: str) -> Account:
    """Call it inside the transaction that names the proxy."""
    settings = AccountSet(proxy_account_id(home.head.seq), "proxy", None)
    home.record("open-proxy-account", changes=[settings])
    return give_credentials(settings.id, username, name, hashed_password)


def change_account(
    *,
    by: Actor,
    account: Account,
    role: str | None = None,
    organisation: str | None = None,
    groups: Iterable[str] | None = None,
    active: bool | None = None,
    practitioner: str | None = None,
    staff_number: str | None = None,
    wards: Iterable[str] | None = None,
    email: str | None = None,
) -> None:
    """Arguments of None change nothing. Deactivation holds from the next act, and ends sessions, tokens and codes."""
    check_address(email or "", inviter=by.id)
    with ledger.organisation(by, change=True) as home:
        if account.id != OPERATOR:  # the engine refuses changes to the operator with its own message
            require_reach(home, account.id)
        account.refresh_from_db()
        settings, policy = account.as_logged, home.context.policy
        changes: list[Change] = []
        if role is not None or organisation is not None:
            settings, changes = with_role(policy, settings, role or settings.role, organisation)
        settings = with_memberships(
            settings,
            groups=set(settings.groups if groups is None else groups) - {account.practitioner},
            practitioner=account.practitioner if practitioner is None else practitioner,
            staff_number=staff_number,
            wards=None if wards is None else ward_ids(wards),
        )
        if active is not None:
            settings = structs.replace(settings, active=active)
        details = {"practitioner": practitioner, "new e-mail address": email is not None}
        address = [] if email is None else [CredentialsSet(account.id, "address")]
        home.record("administer", changes=[*changes, settings, *address], details=details)
        if practitioner is not None:
            Account.objects.filter(id=account.id).update(practitioner=practitioner)
        if email is not None:
            replace_address(account.id, email)
        if not settings.active:
            revoke_access(account.id)
        account.refresh_from_db()


def with_memberships(
    settings: AccountSet,
    *,
    groups: Iterable[str],
    practitioner: str,
    staff_number: str | None,
    wards: tuple[str, ...] | None,
) -> AccountSet:
    """Returns the settings with these groups, this practitioner and the wards of these ids. None changes nothing."""
    if wards and settings.organisation != HOME:
        raise AccountError("only the hospital's own staff are members of a ward")
    if staff_number is not None and settings.organisation == HOME:
        settings = structs.replace(settings, staff_number=staff_number_of(staff_number))
    # A consent that names a practitioner reaches their account through a group of that name.
    named = _groups([*groups, *filter(None, [practitioner])])
    return structs.replace(settings, groups=named, wards=settings.wards if wards is None else wards)


def replace_address(account: str, email: str) -> None:
    """Takes the address as confirmed, and has single sign-on match the account anew. Call it within a logged act."""
    contacts.set_address(account, email, confirmed=True)
    SingleSignOn.objects.filter(account=account).delete()


def revoke_access(account: str) -> None:
    """Ends the account's sessions, tokens and codes. Call it within the act that deactivates it."""
    end_sessions(account)
    for model in (Token, Invitation, Challenge):
        model.objects.filter(account=account).delete()


def staff_roles(policy: Policy) -> list[str]:
    """Lists the roles of the hospital's own staff."""
    return sorted(name for name, role in policy.roles.items() if role.organisation == "hospital" and name != OPERATOR)


def new_account(policy: Policy, role: str, organisation: str | None) -> tuple[AccountSet, list[Change]]:
    """Returns the settings of a new account, and the change that adds its organisation if that is new."""
    belongs_to, changes = _employer(policy, role, organisation)
    return AccountSet(secrets.token_hex(8), role, belongs_to), changes


def with_role(
    policy: Policy, settings: AccountSet, role: str, organisation: str | None
) -> tuple[AccountSet, list[Change]]:
    """Like `new_account`, for a change of role. The organisation stays if none is named and its kind still fits."""
    if role != settings.role and role in FEED_ROLES:
        raise AccountError(f"only a new program gets the role {role}; see `wardkey client add`")
    if role != settings.role and {role, settings.role} & set(PERSONAL_ROLES):
        raise AccountError("a patient's or a proxy's account keeps its role; add another user")
    old, new = policy.roles.get(settings.role), policy.roles.get(role)
    if organisation is None and old and new and old.organisation == new.organisation:
        return structs.replace(settings, role=role), []
    belongs_to, changes = _employer(policy, role, organisation)
    if belongs_to != HOME:
        settings = structs.replace(settings, wards=(), staff_number="")
    return structs.replace(settings, role=role, organisation=belongs_to), changes


def end_sessions(account: str) -> None:
    """Call it within a logged act."""
    Account.objects.filter(id=account).update(generation=F("generation") + 1)


def reset_password(*, by: Actor, account: Account, password: str) -> None:
    if account.id == OPERATOR:
        raise AccountError("the operator can't sign in")
    hashed = make_password(password)
    with ledger.organisation(by) as home:
        home.record("administer", changes=[CredentialsSet(account.id, "password")])
        require_reach(home, account.id)
        Account.objects.filter(id=account.id).update(password=hashed)
        Challenge.objects.filter(account=account.id, purpose="reset").delete()


def check_home_address(account: Account, address: str) -> None:
    if account.organisation_id is None:
        raise AccountError("only staff have a home address here; a patient's is in their chart")
    if address.strip() and (len(address) > LONGEST_ADDRESS or len(re.findall(r"\w+", address)) < 3):
        raise AccountError(
            f"an address has a street and a town or postcode, in up to {LONGEST_ADDRESS} characters,"
            ' like "82 Birch Lane, Springfield"'
        )


def set_home_address(*, by: Actor, account: Account, address: str) -> None:
    """Sets the address for the same-address alert, or removes it if empty. The log does not hold the address."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"address set for": account.id})
        check_home_address(account, address)
        account.sealed_address = seal_name(address, f"{account.id}/address") if address.strip() else b""
        account.save(update_fields=["sealed_address"])


def _employer(policy: Policy, role: str, name: str | None) -> tuple[str | None, list[Change]]:
    """The id of the organisation that someone in this role belongs to, and its introduction if it is new."""
    if (found := policy.role(role)) is None:
        known = ", ".join(sorted(policy.roles.keys() - {OPERATOR}))
        raise AccountError(f"there is no role {role!r}; the policy has {known}")
    kind = found.organisation
    if kind is None:
        if name:
            raise AccountError(f"someone in the role {role} belongs to no organisation")
        return None, []
    if kind == "hospital":
        hospital = Organisation.objects.get(id=HOME).name
        if name and name.casefold() != hospital.casefold():
            raise AccountError(
                f"someone in the role {role} belongs to this hospital ({hospital}); leave the organisation out,"
                " or use the role partner for another hospital's staff"
            )
        return HOME, []
    if not name or not name.strip():
        raise AccountError(f"someone in the role {role} needs the name of their organisation")
    introduction = introduce(kind, name)
    return introduction.id, [] if Organisation.objects.filter(id=introduction.id).exists() else [introduction]


def _groups(names: Iterable[str]) -> tuple[str, ...]:
    groups = tuple(sorted(set(names)))
    if not all(map(_GROUP.fullmatch, groups)):
        raise AccountError("a group's name has up to 64 letters, digits, dots and dashes")
    return groups


def tidy_name(name: str) -> str:
    """Returns a person's full name without runs of white space. Raises `AccountError`."""
    name = " ".join(name.split())
    if any(category(one) in ("Cc", "Cs") or bidirectional(one) in _REORDERING for one in name):
        raise AccountError("a name can't hold control characters")
    if len(name) > LONGEST_NAME:
        raise AccountError(f"a name has at most {LONGEST_NAME} characters")
    return name


def check_username(username: str, id_: str) -> None:
    """Raises `AccountError` unless the account with this id can take the name."""
    if not _USERNAME.fullmatch(username.lower()):
        raise AccountError("a user name has up to 150 letters, digits and the signs . @ + - _ ' #")
    reserved = username != id_ and _RESERVED.fullmatch(username)
    if reserved or Account.objects.filter(username=username.lower()).exclude(id=id_).exists():
        raise NameTaken(f"the user name {username!r} is taken")


def check_address(email: str, *, inviter: str) -> None:
    """Raises `AccountError` unless it is empty, or an address that is not the inviter's own."""
    if email and not contacts.is_address(email):
        raise AccountError("that is not an e-mail address")
    if email and Contact.objects.filter(account=inviter, index=contacts.index_of(email)).exists():
        raise AccountError("that is your own address, and nobody invites themselves")


def give_credentials(id_: str, username: str, name: str, hashed_password: str, **more: object) -> Account:
    """Call it within the logged act that opens the account."""
    check_username(username, id_)
    Account.objects.filter(id=id_).update(
        username=username.lower(), sealed_name=seal_name(name, id_) if name else b"", password=hashed_password, **more
    )
    return Account.objects.get(id=id_)
