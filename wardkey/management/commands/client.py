"""`wardkey client`."""

from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandError, CommandParser

from ehr.administration import partners
from policies import ledger
from policies.accounts import users
from policies.actors import operator
from policies.models import Account, Client
from policies.oauth import clients
from policies.oauth.client_keys import read_key_file
from wardkey.cli.command import WardkeyCommand, subcommands

_USUAL_SCOPE = "system/*.rs"


class Command(WardkeyCommand):
    help = "Give a program a key with which it fetches its own tokens, list such clients, or revoke a key."

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add = action("add", self.add).add_argument
        add("name", metavar="NAME", help="a service account; with --role, a new one")
        add("--key", metavar="FILE", type=Path, required=True, help="its public key, in PEM or as a JSON Web Key Set")
        add("--role", help="create the account, with this role")
        add("--org", metavar="NAME", help="for a new account at an insurer, a pharmacy or a partner")
        add("--full-name", default="", help="for a new account; patients see it in their log")
        add("--scope", dest="scopes", action="append", metavar="SCOPE", help=f"default: {_USUAL_SCOPE}")
        add("--purpose", dest="purposes", action="append", metavar="CODE", help="default: those of its role")
        add("--per-minute", type=int, metavar="N", help=f"requests; default: {clients.USUAL_RATE}")
        add("--json", action="store_true")
        action("list", self.list).add_argument("--json", action="store_true")
        revoke = action("revoke", self.revoke).add_argument
        revoke("name", metavar="NAME")
        revoke("--kid", help="one key (default: all)")

    def add(self, options: Namespace) -> None:
        """Trust a public key for a service account. A client keeps its other keys, and any terms that you leave out."""
        keys = read_key_file(options.key)

        def equip(home: ledger.Chain, account: Account) -> None:
            partners.equip(home, account, clients.Edit(keys, terms=_terms(options, home, account)))

        if options.role:
            account = users.add_account(
                by=operator(), username=options.name, role=options.role, organisation=options.org,
                name=options.full_name, service=True, then=equip,
            )  # fmt: skip
        elif options.org or options.full_name:
            raise CommandError("--org and --full-name are for a new account, and go with --role")
        else:
            with ledger.organisation(operator(), change=True) as home:
                equip(home, account := users.find_account(options.name))
        if options.json:
            return self.print_json(_described(Client.objects.get(account=account)))
        return self.stdout.write(f"{account.username} has the client id {account.id}.")

    def list(self, options: Namespace) -> None:
        """List the clients."""
        listed = [_described(one) for one in clients.all_clients(by=operator())]
        if options.json:
            return self.print_json({"clients": listed})
        for one in listed:
            self.stdout.write("{name:<24} {client_id} {role:<16} {scopes}; keys: {kids}".format(**one))
        return None

    def revoke(self, options: Namespace) -> None:
        """Revoke a client's keys, which ends its tokens at once."""
        clients.revoke(by=operator(), client=users.find_account(options.name).id, kid=options.kid)
        self.stdout.write("It is revoked.")


def _terms(options: Namespace, home: ledger.Chain, account: Account) -> clients.Terms:
    usual = clients.Terms(clients.purposes_of(home.context.policy, account.role), [_USUAL_SCOPE])
    if known := Client.objects.filter(account=account).first():
        usual = clients.Terms(known.purposes.split(), known.scopes.split(), known.per_minute)
    scopes = " ".join(options.scopes or usual.scopes).split()
    rate = usual.per_minute if options.per_minute is None else options.per_minute
    return clients.Terms(options.purposes or usual.purposes, scopes, rate)


def _described(client: Client) -> dict[str, object]:
    kids = client.jwks_url or " ".join(key["kid"] for key in client.keys) or "none"
    account = client.account
    return {
        "name": account.username,
        "client_id": account.id,
        "role": account.role,
        "scopes": client.scopes,
        "kids": kids,
    }
