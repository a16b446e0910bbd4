"""`wardkey user`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from datetime import date

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser

from ehr.consent import proxies
from ehr.gate.lookups import practitioner_id
from ehr.importers.importer import DEFAULT_SOURCE
from policies import ledger
from policies.accounts import second_factor, users
from policies.accounts.users import AccountError
from policies.actors import operator
from policies.models import Account, Organisation
from wardkey.cli.command import WardkeyCommand, subcommands


class Command(WardkeyCommand):
    help = "Add, change and list users."
    expected = (proxies.ProxyError,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add = action("add", self.add)
        _account_options(add, role_required=True)
        add.add_argument("--patient", metavar="ID", help="the chart of a patient, or the one that a proxy acts for")
        add.add_argument("--until", metavar="YYYY-MM-DD", help="a proxy's last day (default: in a year)")
        add.add_argument("--full-name", default="", help="shown in the portal, and to patients in their log")
        add.add_argument("--service", action="store_true", help="a program's account: tokens only, no sign-in")
        _password(add)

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
        chart = options.patient and options.patient.removeprefix("Patient/")
        acts_for, until = chart if options.role == "proxy" else None, _last_day(options)

        def enrol(home: ledger.Chain, account: Account) -> None:
            nonlocal until
            if acts_for:
                until = proxies.enrol_proxy(ledger.unlocked(home.actor, acts_for)[acts_for], account, until)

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
            practitioner=_practitioner(options) or "",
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
        if password and second_factor.is_required(account):
            self.notice("At their first sign-in they set up an authenticator app.")

    def set(self, options: Namespace) -> None:
        """Change a user's role, organisation, groups, standing or home address."""
        account, practitioner = users.find_account(options.name), _practitioner(options)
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
            practitioner=practitioner,
        )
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
        listed = [
            {
                "id": account.id,
                "name": account.username,
                "role": account.role,
                "org": account.organisation.name if account.organisation else None,
                "active": account.is_active,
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
    parser.add_argument("--email", metavar="ADDRESS", help="for notifications, password reset and single sign-on")
    parser.add_argument("--practitioner", metavar="ID", help="their imported Practitioner, by id or identifier")
    parser.add_argument("--source", default=DEFAULT_SOURCE, metavar="NAME", help="the source of that Practitioner")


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


def _practitioner(options: Namespace) -> str | None:
    """Empty to unlink, None to leave as it is."""
    if not options.practitioner:
        return None if options.practitioner is None else ""
    found = practitioner_id(options.source, options.practitioner.removeprefix("Practitioner/"))
    if found is None:
        raise AccountError(f"the source {options.source!r} has no one Practitioner with that id or identifier")
    return found
