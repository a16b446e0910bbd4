"""`wardkey erase`."""

from argparse import Namespace

from django.core.management.base import CommandError, CommandParser

from ehr.gate.lookups import find_patient
from ehr.importers.importer import DEFAULT_SOURCE
from ehr.oversight.erasure import requests
from ehr.oversight.erasure.register import certificate, read_register
from ehr.oversight.reviews import ReviewError
from policies.actors import operator
from policies.ledger.linked_charts import charts_of
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.times import moment


def _id(text: str) -> str:
    return text.removeprefix("Patient/")


def _with(charts: list[str]) -> str:
    """The linked charts among a person's, as the end of a sentence."""
    return f", with the linked chart{'s' * (len(charts) > 2)} {' '.join(charts[1:])}" if len(charts) > 1 else ""


class Command(WardkeyCommand):
    help = "Ask for, hold, decline or approve a patient's erasure, and print its certificate."
    expected = (ReviewError,)

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        add("list", self.list).add_argument("--json", action="store_true")
        actions = (self.ask, self.withdraw, self.hold, self.release, self.decline, self.approve, self.certificate)
        parsers = {action.__name__: add(action.__name__, action) for action in actions}
        for one in parsers.values():
            one.add_argument("patient", metavar="ID", help="a record number, or a chart's id")
        for name in ("ask", "hold", "release", "decline"):
            parsers[name].add_argument("--reason", metavar="TEXT", required=name != "ask", default="")
        parsers["approve"].add_argument("--yes", action="store_true", help="confirm the erasure, which can't be undone")
        parsers["approve"].add_argument(
            "--charts",
            nargs="+",
            metavar="ID",
            help="all of the person's charts, if links have changed since the request",
        )
        readmit = add("readmit", self.readmit)
        readmit.add_argument("key", metavar="SOURCE_ID", type=_id, help="the Patient's id in the imported file")
        readmit.add_argument("--source", metavar="NAME", default=DEFAULT_SOURCE)

    def run(self, options: Namespace) -> None:
        if "patient" in options:
            options.patient = find_patient(options.patient)
        if getattr(options, "charts", None):
            options.charts = [find_patient(one) for one in options.charts]
        super().run(options)

    def list(self, options: Namespace) -> None:
        """List the requests that wait, the legal holds, and the erasures with whether each is final."""
        register = read_register(by=operator())
        if options.json:
            return self.print_json(
                {
                    "requests": [one.owner for one in register.requests],
                    "charts": register.charts,
                    "held": register.held,
                    "erased": [{"patient": one.patient, "final": one.final} for one in register.erasures],
                }
            )
        lines = [
            f"{one.owner}  asked {moment(one.opened)}{_with(register.charts[one.owner])}" for one in register.requests
        ]
        lines += [f"{patient}  under a legal hold" for patient in register.held]
        lines += [
            f"{one.patient}  erased {moment(one.time)}, {'final' if one.final else 'not yet final'}"
            for one in register.erasures
        ]
        self.stdout.write("\n".join(lines) or "There is no request, hold or erasure.")
        return None

    def ask(self, options: Namespace) -> None:
        """Enter a request on a patient's behalf. A privacy officer then decides it, in the portal."""
        requests.ask_erasure(by=operator(), patient=options.patient, reason=options.reason)
        self.stdout.write("The request waits for a privacy officer, since whoever asks can't approve.")

    def withdraw(self, options: Namespace) -> None:
        """Take back a request that was entered with `ask`."""
        requests.withdraw_erasure(by=operator(), patient=options.patient)
        self.stdout.write("The request is withdrawn.")

    def hold(self, options: Namespace) -> None:
        """Place a legal hold, under which the patient can't be erased."""
        requests.set_hold(by=operator(), patient=options.patient, held=True, reason=options.reason)
        self.stdout.write("The record is under a legal hold.")

    def release(self, options: Namespace) -> None:
        """Lift a legal hold."""
        requests.set_hold(by=operator(), patient=options.patient, held=False, reason=options.reason)
        self.stdout.write("The legal hold is lifted.")

    def decline(self, options: Namespace) -> None:
        """Decline a request. The patient is shown the reason."""
        requests.decline_erasure(by=operator(), patient=options.patient, reason=options.reason)
        self.stdout.write("The request is declined.")

    def approve(self, options: Namespace) -> None:
        """Grant a request that a patient or an officer made, for all linked charts, and print the certificate."""
        if not options.yes:
            charts = list(charts_of(operator(), options.patient))
            raise CommandError(
                f"this destroys the patient's whole record{_with(charts)}, and can't be undone; add --yes"
            )
        try:
            charts = requests.erase(by=operator(), patient=options.patient, charts=options.charts)
        except requests.LinksChanged as error:
            apart = "".join(f"; {one} is not linked, and stays" for one in error.approved if one not in error.charts)
            raise CommandError(f"{error}{apart}; to go on, add --charts {' '.join(error.charts)}") from None
        self.certificate(options)
        self.notice(f"Erased{_with(charts)}. `wardkey keys status` says what makes it final.")

    def certificate(self, options: Namespace) -> None:
        """Print an erasure's signed certificate, which wardkey-verify checks."""
        self.stdout.write(certificate(by=operator(), patient=options.patient))

    def readmit(self, options: Namespace) -> None:
        """Let an import open a new chart for an erased patient, by deleting the hash that blocks their id."""
        requests.readmit(by=operator(), source=options.source, key=options.key)
        self.stdout.write("The next import may open a new chart for that id.")
