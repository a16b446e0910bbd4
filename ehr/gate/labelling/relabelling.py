"""Relabels a chart with the current vocabulary, in the background job or as soon as a request needs the chart."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ehr.fhir.codec import decode
from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.reading import Asked
from ehr.gate.store.labels import mark_relabelled
from ehr.gate.writing import WriteContention, write
from ehr.models.value_sets import OutdatedChart
from policies import ledger
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from policies.ledger import Chain, Refused
from privacy.keys.cipher import Unreadable

_AHEAD_OF_TURN = Actor(OPERATOR, "relabelling of a chart that was needed before its turn")


@dataclass
class Relabel(Change):
    """Rewrites every record's metadata. If it wrote only what changed, the log would show which hold a new code."""

    patient: str
    act: str = "relabel"  # an officer's is "refile"

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, self.act, kinds_of(["Patient"]), {"refiled": "labels"})

    def apply(self, edit: Edit) -> None:
        for record in edit.store.stream(bodies=True):
            metadata = edit.before[record.metadata.id] = record.metadata
            edit.records[metadata.id] = replace(metadata, edition=edit.extractor.vocabulary.edition)
            with suppress(Unreadable):  # nobody can read that record, and it must not stop the others
                edit.records[metadata.id] = edit.extractor.relabelled(metadata, decode(edit.store.content(record)))
        edit.is_whole = True

    def then(self, chain: Chain, ids: Sequence[str]) -> None:
        mark_relabelled(self.patient)


def relabel_now(chains: Iterable[Chain]) -> None:
    """Relabels outdated charts that are about to be read or written. It is logged as the operator's action.

    If a chart is too damaged to relabel, only readers under no restriction can still open it.
    """
    for chain in chains:
        try:
            _relabel(chain.name)
        except (Unreadable, WriteContention):
            if chain.verdicts("read").restricted:
                raise


def relabel_all_now() -> None:
    """Relabels every outdated chart before a read of them all. It skips a damaged one, which the job reports."""
    for patient in list(OutdatedChart.objects.values_list("owner", flat=True)):
        with suppress(Unreadable):
            _relabel(patient)


def _relabel(patient: str) -> None:
    with ledger.noting():  # of its own, so that the request which waits does not count as having saved anything
        try:
            write(_AHEAD_OF_TURN, [Relabel(patient)])
        except Refused:
            if OutdatedChart.objects.filter(owner=patient).exists():  # or else erased in the meantime
                raise
