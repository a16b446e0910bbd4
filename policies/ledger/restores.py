"""The events that a restore took from an export of the log. Their writes are logged, but the records were lost."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from audit.models import Event as Stored
from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.ledger.history import decode
from privacy.keys.cipher import Unreadable
from privacy.models import organisation_keys

_NOT_SEQUENCED = 2**63 - 1  # the position of an event that is not in the tree yet


class Gap(NamedTuple):
    """What one restore replayed.

    It lies between the backup's event and the restore's in the signed tree, where nobody can move another event
    unnoticed. A few events there may have committed in time for the backup. Their rows are older than `first_row`.
    """

    backed_up: int
    restored: int
    first_row: int

    def holds(self, position: int | None, row: int) -> bool:
        return position is not None and self.backed_up < position < self.restored and row >= self.first_row


class _Logged(NamedTuple):
    row: int
    position: int
    details: ledger.Details


def gaps() -> list[Gap]:
    """One for each restore that this database went through and that replayed events."""
    backups = {one.details["id"]: one.position for one in _logged("back-up")}
    found: list[Gap] = []
    for row, position, details in _logged("restore"):
        start, count = backups.get(details["backup"]), details["events replayed"]
        # A restore that a later one only replayed happened to another database, and lost nothing of this one.
        if start is not None and count and not any(gap.holds(position, row) for gap in found):
            between = Stored.objects.filter(leaf__position__gt=start, leaf__position__lt=position).order_by("-id")
            found += (Gap(start, position, first) for first in between.values_list("id", flat=True)[count - 1 : count])
    return found


def _logged(act: str) -> list[_Logged]:
    """Newest first. A damaged or forged event is left out, so that it can't excuse a missing record."""
    keys, found = organisation_keys(), []
    rows = Stored.objects.filter(chain=ORGANISATION, act=act, outcome="permit").order_by("-seq")
    for row, position, data in rows.values_list("id", "leaf__position", "data"):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError, Unreadable):
            if (event := decode(data)).act == act and event.outcome == "permit" and event.sealed:
                found.append(
                    _Logged(row, _NOT_SEQUENCED if position is None else position, ledger.open_details(event, keys))
                )
    return found
