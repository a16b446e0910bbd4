"""Reviewing a patient's notes, asking for a review, and a patient's choice to share notes without one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ehr import gate
from ehr.gate.notes.confirming import ConfirmNotes, Decision, TrustScanner
from ehr.gate.notes.pictures import waits_for_pictures
from ehr.gate.notes.reading import NoteForReview, QueuedNote, ShownText
from ehr.gate.queries.reach import reachable
from ehr.metadata.sizes import LONGEST_NOTE
from ehr.notes import scanning, track_record
from ehr.notes.models import ReviewRequest
from ehr.notes.scanner.proposals import propose
from ehr.notifications import Link, notify, with_power
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain, Permissions
from policies.models import Account


def open_note(*, by: Actor, note: str) -> QueuedNote:
    """Opens a note for review. If the model has not scanned it, the listed words in it are proposed."""
    turn = gate.read(by, NoteForReview(note))
    if turn.note.is_scanned or turn.note.reviewed:
        return turn
    found = [propose((one.words or "")[:LONGEST_NOTE], None) for one in turn.note.texts]
    texts = tuple(ShownText(one.words, own.passages) for one, own in zip(turn.note.texts, found, strict=True))
    return turn._replace(
        note=replace(turn.note, texts=texts, whole=turn.note.whole.union(*(one.whole for one in found)))
    )


def confirm(*, by: Actor, patient: str, decisions: Sequence[Decision], together: bool = False) -> None:
    """Stores all of the decisions or none. Raises `NotConfirmed`."""
    change = ConfirmNotes(patient, decisions, together)

    def keep_score(chains: Mapping[str, Chain], _: Sequence[str]) -> None:
        # A patient's own marks are their choice, and no measure of the scanner.
        if change.compared and "self" not in chains[patient].context.ties:
            counts = (track_record.compared(*pair) for pair in change.compared)
            track_record.add(chains[patient], sum(counts, track_record.Counts()))

    gate.write(by, [change], then=keep_score)


def trust_scanner(*, by: Actor, patient: str, trusted: bool) -> None:
    gate.write(by, [TrustScanner(patient, trusted)])


def may_ask(permissions: Permissions) -> bool:
    """It follows from the rules, never from whether any note is withheld."""
    verdicts = permissions.verdicts("read")
    may_miss_some = verdicts.restricted or waits_for_pictures(permissions, verdicts.fields)
    return may_miss_some and permissions.can("ask-note-review", "note")


def ask_for_review(*, by: Actor, patient: str) -> None:
    """Notifies medical records and the patient's clinicians. A repeated request notifies nobody."""
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        if not may_ask(chain):
            chain.refuse("ask-note-review", "the actor gets every note without a review", kinds=["note"])
        chain.record("ask-note-review", kinds=["note"])
        asked = {"asked": chain.context.time}
        _, is_new = ReviewRequest.objects.get_or_create(patient=patient, account=by.id, defaults=asked)
        if is_new:
            carers = (one.holder.removeprefix("user:") for one in chain.context.relationships if one.tie == "care")
            staff = Account.objects.filter(id__in=[*carers, *with_power(chain, "review-notes")])
            told = [id_ for id_, theirs in chain.as_each(staff).items() if theirs.can("read-for-review", "note")]
            notify(
                chain, told, "Someone has asked for a patient's notes to be reviewed.", Link("note-review", (patient,))
            )
    scanning.schedule(patient)


def has_asked(*, by: Actor, patient: str) -> bool:
    return ReviewRequest.objects.filter(patient=patient, account=by.id).exists()


def charts_asked_for() -> int:
    """Counts the charts with an open request. The count is for a menu, and is not logged."""
    return ReviewRequest.objects.values("patient").distinct().count()


def requests_about(permissions: Permissions) -> list[ReviewRequest]:
    """Returns the chart's open requests, oldest first. Only a reviewer under no restriction gets any."""
    may_answer = permissions.can("close-review-request", "note") and not permissions.verdicts("read").restricted
    return list(ReviewRequest.objects.filter(patient=permissions.name).order_by("asked")) if may_answer else []


def requests_for(*, by: Actor, count: int) -> list[ReviewRequest]:
    """The oldest requests about patients whose notes the actor may review."""
    asked = list(dict.fromkeys(ReviewRequest.objects.order_by("asked").values_list("patient", flat=True)))
    reached = set(reachable(gate.permissions(by), "read", ["note"], among=asked))
    charts = [patient for patient in asked if patient in reached][:count]
    return [one for patient in charts for one in requests_about(gate.permissions(by, patient))]


def close_requests(*, by: Actor, patient: str) -> None:
    """Notifies those who asked. The notification is the same whatever the review released."""
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        chain.record("close-review-request", kinds=["note"])
        askers = [one.account for one in requests_about(chain)]
        ReviewRequest.objects.filter(patient=patient, account__in=askers).delete()
        news = "Your request for a review of a patient's notes has been answered."
        notify(chain, askers, news, Link("chart-section", (patient, "notes")))
