"""`wardkey scim`."""

import math
from argparse import ArgumentParser, Namespace

from django.core.management.base import CommandError, CommandParser

from ehr.administration.provisioning import access, mappings
from policies import ledger
from policies.accounts import users
from policies.actors import operator
from policies.models import Account, GroupMapping, spelling
from policies.oauth.tokens import issue_scim_token
from policies.wards.wards import WardError, ward_ids, ward_names
from wardkey.cli.command import WardkeyCommand, subcommands


class Command(WardkeyCommand):
    help = "Connect a staff directory such as Entra or Okta, and map its groups to roles and wards."
    expected = (WardError,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        _token_options(add := action("add", self.add))
        add.add_argument("--role", default="admin", help="one that may administer (default: %(default)s)")
        _token_options(action("token", self.token))
        action("groups", self.groups).add_argument("--json", action="store_true")
        mapping = action("map", self.map).add_argument
        mapping("group", metavar="GROUP", help="its name or id")
        mapping("--role", default="")
        mapping("--ward", dest="wards", action="append", default=[], metavar="CODE")
        action("unmap", self.unmap).add_argument("group", metavar="GROUP")

    def add(self, options: Namespace) -> None:
        """Open an account for a directory, and print its token for /scim/v2."""
        issued = []

        def issue(home: ledger.Chain, account: Account) -> None:
            issued.append(issue_scim_token(home, account, options.days))

        users.add_account(by=operator(), username=options.name, role=options.role, service=True, then=issue)
        self._hand_over(issued[0], options.days)

    def token(self, options: Namespace) -> None:
        """Print a new token for a directory, which ends its last one."""
        with ledger.organisation(operator()) as home:
            token = issue_scim_token(home, users.find_account(options.name), options.days)
        self._hand_over(token, options.days)

    def _hand_over(self, token: str, days: int) -> None:
        self.stdout.write(token)
        self.notice(f"It lasts {days} days. Whoever has it can put anyone in a mapped group, so keep it secret.")

    def groups(self, options: Namespace) -> None:
        """List the groups, with what each maps to."""
        found, wards = mappings.all_groups(by=operator()), ward_names()

        def described(mapping: GroupMapping | None) -> dict[str, object] | None:
            if mapping is None:
                return None
            return {"role": mapping.role or None, "wards": [wards[one] for one in mapping.change.wards]}

        if options.json:
            listed = [
                {"id": group.id, "name": group.name, "directory": group.provisioner.username, "members": members}
                | {"mapping": described(holds), "requested": described(waits)}
                for group, members, holds, waits in found
            ]
            return self.print_json({"groups": listed})
        for group, members, holds, waits in found:
            gives = ", ".join(filter(None, [holds.role, *map(wards.get, holds.change.wards)])) if holds else "nothing"
            self.stdout.write(f"{group.name:<32} {members:>6,}  {gives}{' (a request waits)' if waits else ''}")
        return None

    def map(self, options: Namespace) -> None:
        """Give a group's members a role, wards or both, from now on. The operator needs no approval."""
        mappings.propose(by=operator(), group=_group(options.group), role=options.role, wards=ward_ids(options.wards))
        self._finish("The group is mapped.")

    def unmap(self, options: Namespace) -> None:
        """Take from a group's members what it gave them."""
        mappings.end(by=operator(), group=_group(options.group), approved=True)
        self._finish("The group gives nothing now.")

    def _finish(self, news: str) -> None:
        access.apply_due(operator().via, math.inf)
        self.stdout.write(news)
        if troubled := " ".join(one.account.username for one in mappings.troubled()):
            self.notice(f"These lack what their groups map to; the portal's Groups page says why: {troubled}")


def _token_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="of the directory's account")
    parser.add_argument("--days", type=int, default=365, help="how long the token lasts (default: %(default)s)")


def _group(name: str) -> str:
    groups = (one.group for one in mappings.all_groups(by=operator()))
    found = [one.id for one in groups if spelling(name) in (one.id, spelling(one.name))]
    if len(found) != 1:
        cause = "several directories have a group" if found else "no directory has sent a group"
        raise CommandError(f"{cause} named {name!r}; `wardkey scim groups --json` has the ids")
    return found[0]
