"""Copies the table of staff numbers into the log's encrypted details, and back after a restore.

A number is first seen in a write to some chart. Its event can't carry the number, because a restore can't open the
details of a chart that is newer than the backup. So the scheduler logs new rows on the organisation's chain.
"""

import msgspec

from audit import sql
from policies import ledger
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from policies.ledger import Details
from policies.models import StaffNumber

_KEY = "staff numbers"
_IN_AN_EVENT = 500


def log_staff_numbers() -> None:
    for rows in sql.chunks(list(StaffNumber.objects.filter(logged=False)), _IN_AN_EVENT):
        with ledger.organisation(Actor(OPERATOR, "the copy of staff numbers for a restore")) as home:
            # A row that has changed since it was read is left for the next call.
            sealed = {
                row.id: bytes(row.sealed)
                for row in rows
                if StaffNumber.objects.filter(id=row.id, sealed=row.sealed, logged=False).update(logged=True)
            }
            if sealed:
                home.record("administer", details={_KEY: sealed})


def replay_staff_numbers(details: Details) -> None:
    for id_, sealed in msgspec.convert(details.get(_KEY, {}), dict[str, bytes]).items():
        StaffNumber(id_, sealed, logged=True).save()
