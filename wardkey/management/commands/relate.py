"""`wardkey relate`."""

from argparse import Namespace

from django.core.management.base import CommandError, CommandParser
from django.utils.timezone import get_default_timezone

from ehr.fhir.dates import span
from ehr.gate.dependents.catching_up import catch_up
from ehr.gate.lookups import find_patient
from policies import clock
from policies.accounts.users import find_account
from policies.actors import operator
from policies.wards.relationships import relate, unrelate
from wardkey.cli.command import WardkeyCommand


class Command(WardkeyCommand):
    help = "Put patients in a user's care, or refer them to that user's partner hospital."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME", help="a user name, or a client id")
        parser.add_argument("patients", metavar="ID", nargs="+", help="a record number, or a chart's id")
        how = parser.add_mutually_exclusive_group()
        how.add_argument("--until", metavar="YYYY-MM-DD", help="the last day of the relationship")
        how.add_argument("--end", action="store_true", help="end the relationship now")

    def run(self, options: Namespace) -> None:
        account, until = find_account(options.name), _end_of(options.until)
        patients = list(dict.fromkeys(map(find_patient, options.patients)))
        if options.end:
            referred = unrelate(by=operator(), account=account, patients=patients)
        else:
            referred = relate(by=operator(), account=account, patients=patients, until=until)
        for patient in referred:
            catch_up(patient)
        some = "1 patient" if len(patients) == 1 else f"{len(patients):,} patients"
        self.stdout.write(f"{'Ended' if options.end else 'Set'} the relationship of {account.username} with {some}.")


def _end_of(day: str | None) -> int | None:
    if day is None:
        return None
    try:
        end = span(day, get_default_timezone())[1]
    except ValueError as error:
        raise CommandError(f"--until is {error}") from None
    if end <= clock.now():
        raise CommandError("--until is in the past")
    return end
