"""Opens and updates staff accounts from a list, for the operator. Each member is stored whole or rejected."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Literal

from django.contrib.auth.hashers import make_password

from ehr.administration import staffing
from ehr.administration.provisioning.models import Person
from ehr.administration.staff_lists import StaffRow, read_staff
from ehr.gate.stays.staff_numbers import Identity, identify
from ehr.sheets.sheet import SheetError
from policies import ledger
from policies.accounts import contacts, invitations, users
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.engine.acts import PERSONAL_ROLES
from policies.engine.events import AccountSet, Change, CredentialsSet, WardSet
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.models import Account, spelling
from policies.wards.wards import WardError, WardFinder, introduce_wards, ward_id

_BATCH = 10  # members in one transaction, during which every other act waits

Outcome = Literal["created", "updated", "unchanged"]


@dataclass
class StaffReport:
    rejected: list[SheetError]
    ignored_columns: list[str]
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    invitations: dict[str, str | None] = field(default_factory=dict)  # codes by user name; None if sent by e-mail
    new_wards: list[str] = field(default_factory=list)
    inactive: list[str] = field(default_factory=list)  # a list reactivates nobody


def import_staff(
    *, by: Actor, file: IO[bytes], source: str, progress: Callable[[int, int], None] = lambda done, total: None
) -> StaffReport:
    """Safe to repeat. `source` gave the practitioner numbers. Raises `SheetError` if the file can't be read at all."""
    members, rejected, ignored = read_staff(file)
    report = StaffReport(rejected, ignored)
    for start in range(0, len(members), _BATCH):
        batch = members[start : start + _BATCH]
        with ledger.organisation(by, change=True) as home:
            importer = _Importer(home, report, source)
            for member in batch:
                try:
                    report.outcomes[importer.store(member)] += 1
                except (AccountError, WardError) as error:
                    report.rejected.append(SheetError(str(error), member.line))
        progress(start + len(batch), len(members))
    report.rejected.sort(key=lambda one: one.line)
    return report


class _Importer:
    """One transaction's work. Every check on a member comes before their first event."""

    def __init__(self, home: ledger.Chain, report: StaffReport, source: str) -> None:
        self._home, self._report, self._source, self._wards = home, report, source, WardFinder()

    def store(self, member: StaffRow) -> Outcome:
        account, name = Account.objects.filter(username=member.user).first(), users.tidy_name(member.name)
        moved = bool(member.email) and not (account and contacts.has_address(account.id, member.email))
        _check(member, account, moved)
        known_as = name or (account.full_name if account else "")
        entry, code = identify(member.practitioner, source=self._source, name=known_as, account=account)
        if account and not member.practitioner:
            entry = account.practitioner
        settings, changes = self._settings(member, account, Identity(entry, code))
        if account is None:
            users.check_username(member.user, settings.id)
            self._log([*changes, settings], member)
            users.give_credentials(settings.id, member.user, name, make_password(None), practitioner=entry)
            contacts.set_address(settings.id, member.email, confirmed=True)
            self._invite(settings.id, member)
            return "created"
        differs = moved or settings != account.as_logged or name not in ("", account.display_name)
        if differs:
            self._log([*changes, settings, *([CredentialsSet(account.id, "address")] if moved else [])], member)
            account.rename(name or account.display_name)
            Account.objects.filter(id=account.id).update(practitioner=entry)
            if moved:
                users.replace_address(account.id, member.email)
        [state] = staffing.members([Account.objects.get(id=account.id)])
        if not settings.active:
            self._report.inactive.append(member.user)
        elif state.lapsed or (state.new and moved):
            self._invite(account.id, member)
        return "updated" if differs else "unchanged"

    def _settings(
        self, member: StaffRow, account: Account | None, identity: Identity
    ) -> tuple[AccountSet, list[Change]]:
        policy, organisation = self._home.context.policy, member.organisation or None
        if account:
            settings, changes = users.with_role(policy, account.as_logged, member.role, organisation)
        else:
            settings, changes = users.new_account(policy, member.role, organisation)
        if unknown := [code for code in member.wards or () if not self._wards.find(code)]:
            changes += introduce_wards(unknown)
        listed = {self._wards.find(code) or ward_id(code) for code in member.wards or ()}
        # A directory sends only what has changed, so it would never give back a ward that the list took away.
        given = Person.objects.filter(account=account).values_list("wards", flat=True) if account else ()
        wards = tuple(sorted(listed | {id_ for ids in given for id_ in ids.split() if id_ in settings.wards}))
        return users.with_memberships(
            settings,
            groups=set(settings.groups) - {account.practitioner if account else ""},
            practitioner=identity.entry,
            staff_number=identity.code if member.practitioner else None,
            wards=None if member.wards is None else wards,
        ), changes

    def _log(self, changes: list[Change], member: StaffRow) -> None:
        self._home.record("administer", changes=changes, details={"list of staff, line": member.line})
        if any(isinstance(one, WardSet) for one in changes):
            new = {spelling(code): code for code in member.wards or () if not self._wards.find(code)}
            self._report.new_wards += new.values()
            self._wards = WardFinder()

    def _invite(self, account: str, member: StaffRow) -> None:
        self._home.record("administer", changes=[CredentialsSet(account, "invitation")])
        self._report.invitations[member.user] = invitations.invite_at_address(account)


def _check(member: StaffRow, account: Account | None, moved: bool) -> None:
    if member.role in (*PERSONAL_ROLES, *FEED_ROLES, OPERATOR):
        raise AccountError(f"the role {member.role} is not one for staff")
    users.check_address(member.email, inviter=OPERATOR)
    if account and (account.service or account.organisation_id is None or account.id == OPERATOR):
        raise AccountError(f"the user name {member.user!r} is taken, and not by a member of staff")
    if account and moved and invitations.self_named([account]):
        raise AccountError(
            f"someone with another address chose the user name {member.user!r}; if it is the same person, run"
            " `wardkey user set --email` first"
        )
