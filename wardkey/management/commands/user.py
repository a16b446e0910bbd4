"""`wardkey user`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import get_args

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError, CommandParser

from ehr.administration.staff_import import Outcome, StaffReport, import_staff
from ehr.consent import proxies
from ehr.gate.lookups import UnknownPatient, find_patient
from ehr.gate.stays.staff_numbers import identify
from ehr.importers.importer import DEFAULT_SOURCE
from ehr.sheets.sheet import SheetError
from policies import ledger
from policies.accounts import invitations, second_factor, users
from policies.accounts.users import AccountError
from policies.actors import operator
from policies.engine.events import HOME
from policies.models import Account, Organisation
from policies.wards.wards import WardError, ward_names
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.progress import Progress

_MOST_SHOWN = 20
_SOURCE = "the feed or source that uses the practitioner number, if two sources number their staff differently"


class Command(WardkeyCommand):
    help = "Add, import, change and list users."
    expected = (proxies.ProxyError, SheetError, UnknownPatient, WardError)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add = action("add", self.add)
        _account_options(add, role_required=True)
        add.add_argument(
            "--patient", metavar="ID", help="id or record number of a patient's chart, or of a proxy's patient"
        )
        add.add_argument("--until", metavar="YYYY-MM-DD", help="a proxy's last day (default: in a year)")
        add.add_argument("--full-name", default="", help="shown in the portal, and to patients in their log")
        add.add_argument("--service", action="store_true", help="a program's account: tokens only, no sign-in")
        _password(add)

        importing = action("import", self.import_).add_argument
        importing("file", metavar="FILE", type=Path, help="columns: user, role; full name, email, wards, practitioner")
        importing("--source", default=DEFAULT_SOURCE, metavar="NAME", help=_SOURCE)
        importing("--json", action="store_true")

        action("invite", self.invite).add_argument("names", nargs="+", metavar="NAME")

        change = action("set", self.set)
        _account_options(change, role_required=False)
        change.add_argument("--active", action=BooleanOptionalAction, help="--no-active ends all access at once")
        change.add_argument("--address", help="their home, for alerts: street, and town or postcode; empty removes it")

        reset = action("reset", self.reset)
        reset.add_argument("name", metavar="NAME")
        _password(reset)

        action("reset-second-factor", self.reset_second_factor).add_argument("name", metavar="NAME")

        action("list", self.list).add_argument("--json", action="store_true")

    def add(self, options: Namespace) -> None:
        """Add a user, and print their first password."""
        password = None if options.service else _new_password(options)
        until, chart = _last_day(options), options.patient and find_patient(options.patient)
        acts_for = chart if options.role == "proxy" else None

        def enrol(home: ledger.Chain, account: Account) -> None:
            nonlocal until
            if acts_for:
                until = proxies.enrol_proxy(ledger.unlocked(home.actor, acts_for)[acts_for], account, until)

        identity = identify(options.practitioner or "", source=options.source, name=options.full_name)
        known = set(Organisation.objects.values_list("id", flat=True))
        account = users.add_account(
            by=operator(),
            username=options.name,
            role=options.role,
            name=options.full_name,
            password=password,
            organisation=options.org,
            patient=None if acts_for else chart,
            groups=options.groups or (),
            practitioner=identity.entry,
            staff_number=identity.code,
            wards=filter(None, options.wards or ()),
            service=options.service,
            email=options.email or "",
            then=enrol,
            locking=[acts_for] if acts_for else [],
        )
        self.stdout.write(f"Added {account.username} as {account.role}{f', until {until}' if until else ''}.")
        if password and not options.password_stdin:
            self.stdout.write(f"Password: {password}")
        if account.organisation and account.organisation.kind == "insurer" and account.organisation_id not in known:
            self.notice(
                "No imported claim or coverage names that insurer, so it has no members yet. Check its spelling."
            )
        self._note_practitioner(options, account)
        if password and second_factor.is_required(account):
            self.notice("At their first sign-in they set up an authenticator app.")

    def import_(self, options: Namespace) -> None:
        """Open or update the accounts in a CSV or xlsx list of staff, and invite whoever is new. Safe to repeat."""
        with options.file.open("rb") as file, closing(Progress()) as progress:
            report = import_staff(
                by=operator(), file=file, source=options.source, progress=lambda *counts: progress("Storing", *counts)
            )
        if report.ignored_columns:
            self.notice(f"These columns were not read: {', '.join(report.ignored_columns)}.")
        if report.inactive:
            self.notice(f"These stay deactivated, until `wardkey user set --active`: {' '.join(report.inactive)}")
        if options.json:
            self.print_json(_as_json(report, options.file))
        else:
            self._summarise(report)
        if report.rejected:
            raise CommandError(f"{len(report.rejected):,} rejected, the first at {report.rejected[0]}")

    def _summarise(self, report: StaffReport) -> None:
        for error in report.rejected[:_MOST_SHOWN]:
            self.notice(str(error))
        if len(report.rejected) > _MOST_SHOWN:
            self.notice(f"... and {len(report.rejected) - _MOST_SHOWN:,} more, which --json lists")
        self._hand_over(report.invitations)
        if report.new_wards:
            self.stdout.write(f"New wards: {', '.join(report.new_wards)}.")
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in _counts(report).items())
        self.stdout.write(f"Users: {counts}, {len(report.rejected):,} rejected.")

    def invite(self, options: Namespace) -> None:
        """Replace the invitations of staff who have yet to sign in."""
        accounts, codes = [users.find_account(name) for name in options.names], dict[str, str | None]()
        try:
            for account in accounts:
                codes[account.username] = invitations.invite_anew(by=operator(), account=account)
        finally:
            self._hand_over(codes)

    def _hand_over(self, codes: dict[str, str | None]) -> None:
        if printed := {user: code for user, code in codes.items() if code}:
            self.stdout.write(f"Each code works once at /first-sign-in/, within {invitations.DAYS} days:")
            self.stdout.write("\n".join(f"{user:<24} {code}" for user, code in printed.items()))
        if mailed := len(codes) - len(printed):
            self.stdout.write(f"Invitations that go by e-mail, while Wardkey runs: {mailed:,}.")

    def _note_practitioner(self, options: Namespace, account: Account) -> None:
        if options.practitioner and not account.practitioner:
            self.notice(f"The source {options.source!r} has no single Practitioner with that id or identifier yet.")
            if account.organisation_id == HOME:
                self.notice("Admissions that name this number will still give this user access.")

    def set(self, options: Namespace) -> None:
        """Change a user's role, organisation, wards, groups, practitioner or addresses, or deactivate them."""
        account, identity = users.find_account(options.name), None
        if options.practitioner is not None:  # an empty one unlinks the account
            identity = identify(options.practitioner, source=options.source, name=account.full_name, account=account)
        if options.address is not None:
            users.check_home_address(account, options.address)
        users.change_account(
            by=operator(),
            account=account,
            role=options.role,
            organisation=options.org,
            groups=options.groups and filter(None, options.groups),
            active=options.active,
            email=options.email,
            practitioner=identity.entry if identity else None,
            staff_number=identity.code if identity else None,
            wards=options.wards and filter(None, options.wards),
        )
        self._note_practitioner(options, account)
        if options.address is not None:
            users.set_home_address(by=operator(), account=account, address=options.address)
        self.stdout.write(
            f"{account.username} is {'an active' if account.is_active else 'an inactive'} {account.role}."
        )

    def reset(self, options: Namespace) -> None:
        """Give a user a new password, which ends their sessions."""
        password = _new_password(options)
        users.reset_password(by=operator(), account=users.find_account(options.name), password=password)
        self.stdout.write("The password is set." if options.password_stdin else f"Password: {password}")

    def reset_second_factor(self, options: Namespace) -> None:
        """Remove a user's authenticator app and recovery codes, which ends their sessions."""
        second_factor.reset(by=operator(), account=users.find_account(options.name).id)
        self.stdout.write("The second factor is removed.")

    def list(self, options: Namespace) -> None:
        """List the users."""
        wards = ward_names(ever=True)
        listed = [
            {
                "id": account.id,
                "name": account.username,
                "role": account.role,
                "org": account.organisation.name if account.organisation else None,
                "active": account.is_active,
                "wards": sorted(wards[one] for one in account.wards.split()),
            }
            for account in users.all_accounts(by=operator())
        ]
        if options.json:
            return self.print_json({"users": listed})
        for user in listed:
            self.stdout.write(
                f"{user['name']:<24} {user['role']:<16} {user['org'] or ''}{'' if user['active'] else ' (inactive)'}"
            )
        return None


def _account_options(parser: ArgumentParser, *, role_required: bool) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--role", required=role_required, help="doctor, nurse, insurer, patient or another of the policy"
    )
    parser.add_argument(
        "--org", metavar="NAME", help="an insurer, pharmacy or partner, by the name that records give it"
    )
    parser.add_argument(
        "--group", dest="groups", action="append", metavar="NAME", help="a group that consents can name"
    )
    parser.add_argument(
        "--ward", dest="wards", action="append", metavar="CODE", help="each of their wards; an empty one for none"
    )
    parser.add_argument("--email", metavar="ADDRESS", help="for notifications, password reset and single sign-on")
    parser.add_argument("--practitioner", metavar="ID", help="the staff number or id by which admissions name them")
    parser.add_argument("--source", default=DEFAULT_SOURCE, metavar="NAME", help=_SOURCE)


def _password(parser: ArgumentParser) -> None:
    parser.add_argument("--password-stdin", action="store_true", help="read the password from standard input")


def _new_password(options: Namespace) -> str:
    if not options.password_stdin:
        return users.new_password()
    password = sys.stdin.readline().rstrip("\r\n")
    try:
        validate_password(password)
    except ValidationError as error:
        raise AccountError(" ".join(error.messages)) from None
    return password


def _last_day(options: Namespace) -> date | None:
    if options.until is None:
        return None
    if options.role != "proxy" or not options.patient:
        raise AccountError("--until goes with --role proxy and --patient")
    try:
        return date.fromisoformat(options.until)
    except ValueError:
        raise AccountError("--until is not a date such as 2030-12-31") from None


def _counts(report: StaffReport) -> dict[str, int]:
    return {outcome: report.outcomes[outcome] for outcome in get_args(Outcome)}


def _as_json(report: StaffReport, file: Path) -> dict[str, object]:
    return {
        **_counts(report),
        "rejected": [{"file": str(file), "line": one.line, "reason": one.cause} for one in report.rejected],
        "invitations": [{"user": user, "code": code} for user, code in report.invitations.items()],
        "new_wards": report.new_wards,
    }
