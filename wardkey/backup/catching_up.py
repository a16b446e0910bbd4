"""Carrying a restored database forward through a newer export of its log.

Roles, relationships, consents, policy, holds, erasures and spent budget are events, so they all come back as they last
stood. So does what is in events' encrypted details: requests for erasure, staff numbers, and the keys and terms of
partners' clients. Records do not come back, because the log holds only commitments to them. But a record of the backup
is removed or labelled again if the log says that it was.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from audit import chains, tree
from audit import models as audit
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import ORGANISATION, leaf_hash
from audit.tlog.notes import Key
from ehr.disclosure.transfers import replay_requirement
from ehr.feeds import register
from ehr.gate.repairs.corrections import LaterCorrections
from ehr.gate.repairs.erasing import erase_remnants
from ehr.gate.repairs.merges import follow_merges, take_back_from_erased
from ehr.gate.store import remnants
from ehr.oversight.erasure.destruction import destroy
from ehr.oversight.erasure.requests import replay_request
from mlops.models import Peer
from policies.actors import Actor
from policies.clock import now
from policies.engine import events as e
from policies.engine import links
from policies.ledger import history, open_details
from policies.ledger.projection import project
from policies.oauth import clients
from privacy.models import DataKey, organisation_keys
from wardkey.backup.archive import BackupError
from wardkey.backup.staff_numbers import replay_staff_numbers
from wardkey.verifier.anchors import Trust
from wardkey.verifier.verify import verify

_TOLERATED_PROBLEMS = ("decision", "clock")  # a wrong decision in the log must not cost the erasures after it


@dataclass
class CaughtUp:
    """What happened between the backup and the export, by patient."""

    events: int = 0
    erased: set[str] = field(default_factory=set)
    records_lost: set[str] = field(default_factory=set)
    directory_lost: bool = False
    consents_changed: set[str] = field(default_factory=set)
    emergencies: set[str] = field(default_factory=set)  # whose reviews are lost
    merged: set[str] = field(default_factory=set)  # both charts of each merge that was made or undone
    unmerged: list[str] = field(default_factory=list)  # those whose survivor was opened after the backup
    remnants: set[str] = field(default_factory=set)  # the history that the erased have left in other charts
    feeds: set[str] = field(default_factory=set)  # by name, those that were added or changed
    corrections: LaterCorrections = field(default_factory=LaterCorrections)


def checkpoint_of(export: Path, keys: list[Key]) -> Checkpoint:
    """Returns the export's checkpoint, if the export verifies under one of the log's keys."""
    causes = []
    for key in keys:
        with export.open("rb", buffering=2**20) as file:
            report = verify(file, Trust(key))
        faults = [one for one in report.problems.listed if one.kind not in _TOLERATED_PROBLEMS]
        if report.file == "log" and report.checkpoint and not faults:
            return Checkpoint.parse(report.checkpoint)
        causes.append(str(faults[0]) if faults else "it is no export of a whole log")
    raise BackupError(f"{export} does not verify: {causes[0]}")


def catch_up(export: Path, signed: Checkpoint, size: int) -> CaughtUp:
    """Call it inside the restore's transaction. `size` events are already sequenced, and `signed` covers more."""
    frontier, result = tree.frontier(size), CaughtUp()
    # These events were committed before the backup and sequenced after it.
    unsequenced = audit.Event.objects.filter(id__in=audit.Unsealed.objects.values("event_id"))
    held = {bytes(hash_): id_ for hash_, id_ in unsequenced.values_list("hash", "id")}
    _require_same_past(export, signed, size)
    for data in _events(export, size):
        digest, position = leaf_hash(data), frontier.size
        id_ = held.get(digest) or _apply(data, result)
        audit.Leaf.objects.create(position=position, event_id=id_, hashes=b"".join(frontier.append(digest)))
        audit.Unsealed.objects.filter(event_id=id_).delete()
    if frontier.root() != signed.root:
        raise BackupError(f"{export} has changed while it was being read")
    audit.SignedCheckpoint.objects.create(origin=signed.origin, size=signed.size, time=now(), note=str(signed))
    return result


def repair_charts(by: Actor, later: CaughtUp) -> None:
    """Repeats what the replayed corrections, erasures and merges did to records. Log the restore itself first."""
    take_back_from_erased(by, later.merged)
    later.corrections.repeat(by, later.merged)
    erase_remnants(by, later.remnants)
    if later.merged:
        later.unmerged = follow_merges(by, later.merged)
        later.corrections.repeat(by, later.merged)  # for the copies that the merges have made
    erase_remnants(by, later.corrections.note_moves(by))


def _require_same_past(export: Path, signed: Checkpoint, size: int) -> None:
    frontier = tree.frontier(size)
    for data in _events(export, size):
        frontier.append(leaf_hash(data))
    if frontier.root() != signed.root:
        raise BackupError(f"{export} does not continue the log in this backup")


def _events(export: Path, start: int) -> Iterator[bytes]:
    with export.open("rb", buffering=2**20) as file:
        lines = (line.rstrip(b"\r\n") for line in file if not line.isspace())
        yield from (data for position, data in enumerate(lines, -1) if position >= start)


def _apply_details(event: e.Event, result: CaughtUp) -> None:
    """Replays what no projection covers. Otherwise revoked trust, or a misfiled record, would come back."""
    if event.act in ("administer", "approve-account"):
        details = open_details(event, organisation_keys())
        clients.replay(details)
        replay_requirement(details)
        replay_staff_numbers(details)
        result.feeds.update(register.replay(details))
    elif event.act == "remove-peer":
        Peer.objects.filter(key=open_details(event, organisation_keys())["key"]).delete()
    elif any(isinstance(change, e.RecordsWritten) for change in event.changes):
        for key in DataKey.objects.filter(owner=event.chain):  # a chart that is newer than the backup has none
            result.corrections.add(event, open_details(event, key.unwrap()))


def _apply(data: bytes, result: CaughtUp) -> int:
    event = history.decode(data)
    chains.append(event, data)
    project(event)
    if event.outcome == "permit":
        _apply_details(event, result)
        replay_request(event)
    result.events += 1
    # Neither changes any content, and the restored charts are upgraded and relabelled again if they need it.
    for change in event.changes if event.act not in ("upgrade-chart", "relabel") else ():
        match change:
            case e.Erased():
                result.remnants |= remnants.left_by([event.chain])
                destroy(event.chain)
                result.erased.add(event.chain)
                for patients in (result.records_lost, result.consents_changed, result.emergencies):
                    patients.discard(event.chain)
            case e.RecordsWritten() if event.chain == ORGANISATION:
                result.directory_lost = True
            case e.RecordsWritten():
                result.records_lost.add(event.chain)
            case e.ConsentSet() | e.ConsentEnded():
                result.consents_changed.add(event.chain)
            case e.RelationshipSet(tie="link") | e.RelationshipEnded(tie="link"):
                if survivor := links.merged_into([e.RelationshipSet("link", change.holder)]):
                    result.merged |= {event.chain, survivor}
            case e.RelationshipSet(tie="emergency"):
                result.emergencies.add(event.chain)
    return audit.Event.objects.values_list("id", flat=True).get(chain=event.chain, seq=event.seq)
