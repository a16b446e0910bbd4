"""The register of requests, holds and erasures, and the signed certificate of an erasure."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from audit import signing
from audit.models import Event
from ehr.models import Review
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.replay import Patient
from policies.keys.master_keys import key_state
from policies.ledger import history, linked_charts
from policies.models import Relationship, Retention

CERTIFICATE = "erasure-certificate"


class Erasure(NamedTuple):
    patient: str
    time: int
    by: str
    seq: int
    event: str  # its leaf hash
    surviving: list[int]  # the master keys that may have wrapped the patient's key and are not yet destroyed

    @property
    def final(self) -> bool:
        return not self.surviving


class Register(NamedTuple):
    requests: list[Review]  # that wait
    charts: dict[str, list[str]]  # the charts that each request covers, by the chart on which it was made
    held: list[str]
    erasures: list[Erasure]  # newest first


def read_register(*, by: Actor) -> Register:
    with ledger.organisation(by) as home:
        home.record("read-erasures")
    requests = Review.objects.filter(kind="erasure", closed=None).order_by("opened")
    held = Retention.objects.filter(held=True).order_by("patient").values_list("patient", flat=True)
    charts = {one.owner: list(linked_charts.charts_of(by, one.owner)) for one in requests}
    return Register(list(requests), charts, list(held), _erasures())


def is_erased(patient: str) -> bool:
    """For whoever may read the register."""
    return patient.isalnum() and Retention.objects.filter(patient=patient, erased_under__isnull=False).exists()


def certificate(*, by: Actor, patient: str) -> str:
    """Signs a new certificate each time, so one that is issued after the keys are retired says "final"."""
    with ledger.organisation(by) as home:
        erasures = _erasures(chain=patient) if patient.isalnum() else []
        home.record("read-erasures", details={"certificate": patient[:32]})
        if not erasures:
            home.refuse("read-erasures", "no patient with that id has been erased")
    [erasure] = erasures
    lines = [
        f"Patient reference: {patient}",
        f"Erased: {_moment(erasure.time)}",
        f"Event: {erasure.seq} of that chain, with the leaf hash {erasure.event}",
        f"Issued: {_moment(home.context.time)}",
        f"Status: {'final' if erasure.final else 'not yet final'}",
        *_linked(patient),
        "",
        "The patient's key, records and search entries are deleted, with the names of the accounts that served only",
        "them. The pseudonymous log is kept, and a keyed mark by which an import of the same patient id is refused.",
        *(_FINAL if erasure.final else _not_final(erasure.surviving)),
        "Copies that were disclosed or exported before the erasure are beyond Wardkey's reach.",
    ]
    return signing.sign_statement(CERTIFICATE, "\n".join(lines))


_FINAL = (
    "Every master key that wrapped the patient's key has been destroyed in this installation. No backup can give the",
    "records back, unless a copy of such a key was kept elsewhere.",
)


def _linked(patient: str) -> Iterator[str]:
    """Yields a line for each chart that was linked to this one at its erasure, unless it has been unlinked since."""
    chart = Patient()
    for event in history.logged(patient, links.ACTS):
        for change in event.changes:
            chart.apply(change)
    for other in links.linked(chart.relationships.values()):
        if Retention.objects.filter(patient=other, erased_under__isnull=False).exists():
            yield f"Linked chart, also erased: {other}"
        elif Relationship.objects.filter(patient=other, holder=links.link_to(patient).holder).exists():
            yield f"Linked chart, NOT erased: {other}"


def _not_final(surviving: list[int]) -> tuple[str, ...]:
    return (
        "A backup or a database file can still hold the patient's key, wrapped by a master key. The erasure is final",
        f"once these master keys are destroyed: {', '.join(map(str, surviving))}.",
    )


def _erasures(**only: str) -> list[Erasure]:
    state, events = key_state(), Event.objects.filter(act="erase", outcome="permit", **only)
    retained = Retention.objects.filter(patient__in=events.values("chain"))
    under = {one.patient: one.erased_under for one in retained}
    rows = events.order_by("-time").values_list("chain", "time", "actor", "seq", "hash")
    return [
        Erasure(chain, time, actor, seq, bytes(hash_).hex(), state.surviving(under.get(chain) or state.newest))
        for chain, time, actor, seq, hash_ in rows
    ]


def _moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
