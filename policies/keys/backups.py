"""The backups that the log knows of, so that retiring a master key can say which of them it ends."""

import secrets
from typing import NamedTuple

from django.db.models import Min

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.ledger import history
from privacy.models import DataKey, organisation_keys


class Backup(NamedTuple):
    id: str
    time: int
    path: str  # where it was written, which may not be where it is
    oldest_master: int  # it can't be restored without this master key


def begin_backup(*, by: Actor, path: str) -> Backup:
    """Logs the backup before anything is copied, so it holds its own event, and a failed one is listed too."""
    oldest = DataKey.objects.aggregate(oldest=Min("master"))["oldest"]
    details = {"id": secrets.token_hex(8), "path": path, "oldest master": oldest}
    with ledger.organisation(by) as home:
        time = home.record("back-up", details=details).time
    return Backup(details["id"], time, path, oldest)


def logged_backups() -> list[Backup]:
    backups = []
    for event in history.logged(ORGANISATION, ["back-up"]):
        details = ledger.open_details(event, organisation_keys())
        backups.append(Backup(details["id"], event.time, details["path"], details["oldest master"]))
    return backups
