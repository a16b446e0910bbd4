"""Keeps work on the desks of the laboratory and radiology, whose access through an order ends after a month."""

from contextlib import suppress

from ehr import gate
from ehr.workflows import charting
from policies.actors import Actor
from policies.models import Account

TESTS = {"laboratory": "Creatinine", "radiology": "Chest X-ray"}  # a department's user has the department's name
_DOCTOR = "doctor2"


def renew() -> None:
    """The wards' doctor orders a test from each department that has no patient left.

    It does nothing for the users whom a visitor has renamed, deactivated or given another role.
    """
    accounts = Account.objects.in_bulk([_DOCTOR, *TESTS], field_name="username")
    users = {name: Actor(account.id, "demo") for name, account in accounts.items()}
    for department, test in TESTS.items():
        with suppress(gate.Refused, KeyError):
            if not _patients_of(users[department]) and (patients := _patients_of(users[_DOCTOR])):
                charting.order(by=users[_DOCTOR], patient=patients[0], department=department, test=test)


def _patients_of(user: Actor) -> list[str]:
    return [one["id"] for one in gate.read(user, gate.Patients(gate.Criteria(), count=1)).patients]
