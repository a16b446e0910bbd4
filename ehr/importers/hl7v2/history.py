"""Loads what is remembered of earlier messages, and saves what one message adds, in that message's transaction."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from audit.tlog.entry import ORGANISATION
from ehr.feeds.memories import ConcurrentUpdate, Memories
from ehr.gate import source_lookups
from ehr.gate.store import blind_index, shredding
from ehr.importers.hl7v2.mapping.numbers import RecordNumber
from ehr.importers.hl7v2.mapping.part import OTHER_SOURCES, SOURCE, ChartIdentity, PatientPart
from ehr.importers.hl7v2.memory import Memory
from ehr.review_queue import open_review
from policies.engine import links
from policies.ledger import Chain, flags

_SECOND_CHART = (
    "a second chart was opened, though one has this number under another authority or with other leading zeros;"
    " the privacy officer will check, and the feed may need --authority"
)
_decode = msgspec.json.Decoder(Memory).decode


class StoredHistory:
    """Implements `mapping.part.History` on the database. It lives for one message."""

    def __init__(self) -> None:
        self._stored = Memories()
        self._recalled: dict[str, Memory] = {}
        self._identities: dict[str, ChartIdentity] = {}
        self._numbered: dict[str, list[source_lookups.NumberedPatient]] = {}
        self._new: set[str] = set()  # the names under which nothing was stored

    def patients_numbered(self, number: RecordNumber) -> Sequence[source_lookups.NumberedPatient]:
        if number.value not in self._numbered:
            values = [one.value for one in (number, *number.paddings)]
            self._numbered[number.value] = source_lookups.patients_numbered(values)
        return self._numbered[number.value]

    def was_erased(self, number: RecordNumber) -> bool:
        return shredding.was_erased(SOURCE, number.key)

    def prefetch(self, names: Iterable[str]) -> None:
        self._stored.fetch(names)

    def sources_of(self, origin: str) -> set[str]:
        memory = self.recall(origin)
        return set(filter(None, [memory.notes.get("source"), *memory.lists.get(OTHER_SOURCES, ())]))

    def are_merged(self, origin: str, identity: ChartIdentity) -> bool:
        if "source" not in (notes := self.recall(origin).notes):
            return False
        survivor = source_lookups.current_chart(notes["source"], notes["key"])
        return survivor is not None and survivor == source_lookups.current_chart(identity.source, identity.key)

    def recall(self, name: str, identity: ChartIdentity | None = None) -> Memory:
        if name not in self._recalled:
            self._recalled[name] = _decode(stored) if (stored := self._stored.read(name)) else Memory()
            self._new.update(() if stored else [name])
        if identity:
            self._identities[name] = identity
        return self._recalled[name]

    def save(self, receipt: Memory, parts: Sequence[PatientPart], chains: Mapping[str, Chain]) -> None:
        """Saves the memories of these patients, who share a source. `receipt` is the memory of the message itself."""
        charts = _charts(parts, chains)
        for part in parts:
            if part.identity[:2] != (SOURCE, part.number.key) and part.number.key in self._new:
                _note_alias(part.number.key, charts[part.identity.key])
        for part in parts:
            _flag(part, charts[part.identity.key], chains)
            _report_duplicates(part, chains.get(charts[part.identity.key]))
        receipt.lists["charts"] = list(dict.fromkeys([*receipt.lists.get("charts", ()), *charts.values()]))
        own = {part.identity[:2] for part in parts}
        kept = ((name, charts[identity.key]) for name, identity in self._identities.items() if identity[:2] in own)
        self._stored.write({name: (chart, msgspec.json.encode(self._recalled[name])) for name, chart in kept}, chains)


def _flag(part: PatientPart, chart: str, chains: Mapping[str, Chain]) -> None:
    """Flags the chart only when the protection begins, so a flag that an officer has lifted stays lifted."""
    if part.needs_flag and (chain := chains.get(source_lookups.survivors([chart]).get(chart, chart))):
        flags.set_unless_standing(chain, f"The source {part.sender.name} has the patient as a VIP or as protected.")
        part.memory.notes["flagged"] = "yes"


def _report_duplicates(part: PatientPart, chain: Chain | None) -> None:
    """A laboratory that sends the hospital's numbers under its own authority would open a second chart for each."""
    if chain is None:
        return
    linked = {chain.name, *links.linked(chain.context.relationships)}
    for other in [one for one in part.lookalikes if one not in linked][:1]:
        how = "under another authority or with other leading zeros"
        reason = f"The source {part.sender.name} sent the other chart's record number, {how}."
        open_review(chain, "link", f"{other} same number", {"other": other, "reason": reason}, subject=chain.actor.id)
        part.message.notice(part.segments[0].at(3), _SECOND_CHART)


def _note_alias(key: str, chart: str) -> None:
    """An erasure then marks this record number too, though the chart was opened under another id."""
    blind_index.update(set(), {(blind_index.patient_term(SOURCE, f"Patient/{key}"), chart + blind_index.ALIAS)})


def _charts(parts: Sequence[PatientPart], chains: Mapping[str, Chain]) -> dict[str, str]:
    """The chart of each patient, by their id in the source."""
    keys, written = {part.identity.key for part in parts}, [one for one in chains.values() if one.name != ORGANISATION]
    if len(keys) == len(written) == 1 and not links.linked(written[0].context.relationships):
        return dict.fromkeys(keys, written[0].name)
    known = source_lookups.patients(parts[0].identity.source, [f"Patient/{key}" for key in keys], ())
    if not all(known.charts.values()):
        raise ConcurrentUpdate  # by an erasure, which the next attempt meets
    return {key: known.charts[f"Patient/{key}"][0] for key in keys}
