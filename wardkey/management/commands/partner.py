"""`wardkey partner`."""

from argparse import Namespace
from pathlib import Path
from typing import get_args

from django.core.management.base import CommandError, CommandParser
from tqdm import tqdm

from ehr.disclosure.transfers import require_transfers
from ehr.importers.mirror.client import BackendService, PullError, Session
from policies.accounts.organisations import organisation_id
from policies.actors import operator
from policies.engine.terms import OrganisationKind
from policies.models import Organisation
from privacy.watermarks.oblivious import BadPoint
from privacy.watermarks.transcripts import Invalid
from wardkey import installation
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.partner.papers import private_key_in
from wardkey.partner.pulling import pull


class Command(WardkeyCommand):
    help = "Asymmetric exports: pull one as a partner, or require them of a partner."
    needs_installation = False
    expected = (PullError, Invalid, BadPoint)

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        pulling = add("pull", self.pull)
        pulling.add_argument("base", metavar="URL", help="the hospital's FHIR address: https://HOST/fhir")
        pulling.add_argument("--client", required=True, metavar="ID", help="your SMART client's id")
        pulling.add_argument("--private-key", required=True, type=Path, metavar="FILE", help="as PEM, JWK or JWKS")
        pulling.add_argument("--kid", help="the key's id, if the file has none and it is not the key's thumbprint")
        pulling.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="a new folder for the NDJSON")
        pulling.add_argument("--receipt", type=Path, metavar="FILE", help="your secret bits (default: FOLDER.receipt)")
        pulling.add_argument("--scope", default="system/*.rs", help="(default: %(default)s)")
        pulling.add_argument("--type", metavar="TYPE,...", help="only these resource types")
        pulling.add_argument("--since", metavar="INSTANT", help="only what is new since then")
        pulling.add_argument("--json", action="store_true", help="print the result as JSON")
        requiring = add("require", self.require)
        requiring.add_argument("name", metavar="ORGANISATION")
        requiring.add_argument("--off", action="store_true", help="allow plain exports again")

    def pull(self, options: Namespace) -> None:
        """Fetch an export by oblivious transfer, so that the hospital can't know, or forge, your copy."""
        key = private_key_in(options.private_key)
        service = BackendService(options.client, key, options.kid or key.kid or key.thumbprint(), options.scope)
        asked = {name: value for name, value in (("_type", options.type), ("_since", options.since)) if value}
        asked["includeAssociatedData"] = "_binaries"  # so that the folder holds every file, and not only its address
        receipt = options.receipt or Path(f"{options.out}.receipt")
        with tqdm(unit=" resources", delay=2, disable=None) as bar:
            pulled = pull(Session(options.base, service), key, asked, options.out, receipt, bar.update)
        if options.json:
            return self.print_json(pulled._asdict() | {"receipt": str(receipt)})
        self.stdout.write(f"{pulled.resources:,} resources are in {options.out}, as of {pulled.time}.")
        if pulled.notices:
            self.stdout.write("A restriction applies to some of these charts. See OperationOutcome.ndjson.")
        self.stdout.write(f"Keep {receipt} secret and safe: it clears you of a leak that is not yours.")
        return self.stdout.write("Never send an identifier or tag of the system urn:wardkey:variant to the hospital.")

    def require(self, options: Namespace) -> None:
        """Give an outside organisation its exports by oblivious transfer only."""
        installation.check()
        ids = [organisation_id(kind, options.name) for kind in get_args(OrganisationKind) if kind != "hospital"]
        if not (found := Organisation.objects.filter(id__in=ids)):
            raise CommandError(f"no insurer, pharmacy or partner hospital is called {options.name!r}")
        for one in found:
            require_transfers(by=operator(), organisation=one.id, required=not options.off)
            how = "may have plain exports" if options.off else "gets exports by oblivious transfer only"
            self.stdout.write(f"{one.name} ({one.kind}) {how}.")
