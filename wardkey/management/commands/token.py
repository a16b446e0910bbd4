"""`wardkey token`."""

from argparse import Namespace

from django.core.management.base import CommandParser

from policies.accounts.users import find_account
from policies.actors import operator
from policies.oauth.tokens import issue_token
from wardkey.cli.command import WardkeyCommand


class Command(WardkeyCommand):
    help = "Print a short-lived bearer token for /fhir."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--minutes", type=int, default=60, help="how long it lasts (default: 60)")

    def run(self, options: Namespace) -> None:
        self.stdout.write(issue_token(by=operator(), account=find_account(options.name), minutes=options.minutes))
