"""Comparing patients with the staff who opened their charts. Only the names of the shared traits leave the gate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from audit import sql
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery, Query, answer_each
from ehr.metadata.households import Resident, Trait, shared
from policies.actors import Actor

Shared = dict[tuple[str, Resident], set[Trait]]


@dataclass
class SharedTraits(Query[Shared]):
    """Each patient has the comparison in their log."""

    visitors: Mapping[str, Collection[Resident]]  # by patient

    def run(self, actor: Actor) -> Shared:
        comparisons = (_Comparison(patient, residents) for patient, residents in self.visitors.items())
        answers = (one for some in sql.chunks(comparisons, 100) for one in answer_each(actor, some))
        return {pair: traits for one in answers for pair, traits in one.items()}


@dataclass
class _Comparison(ChartQuery[Shared | None]):
    patient: str
    residents: Collection[Resident]
    releases = False

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "compare-household", (), {})

    def answer(self, chart: ChartReader) -> Shared:
        identity = chart.identity_for_comparison()
        return {(self.patient, one): traits for one in self.residents if (traits := shared(one, identity))}
