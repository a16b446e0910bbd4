"""How a person's correction of one record holds for its later versions, and for the records that copy from it.

A label that was cleared stays off while the codes and words that gave it are the same. New ones are judged afresh.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ehr.metadata.labels.concepts import HASH_SIZE
from ehr.metadata.labels.marks import Correction, Finding, bits_of
from ehr.metadata.records import EVERY_CATEGORY, RecordMetadata

_VISIT = frozenset({"encounter", "context"})


def correction_of(record: RecordMetadata, categories: frozenset[str]) -> Correction | None:
    """Returns what must be remembered when a person gives these categories to the record.

    A note has no correction, because each of its versions is labelled by itself.
    """
    if record.kind == "note":
        return None
    earlier = record.correction or Correction()
    return Correction(
        cleared=earlier.cleared | {one.source for one in record.findings},
        copied=earlier.copied | {one.source for one in record.findings if one.main or record.kind == "claim"},
        added=(earlier.added & categories) | (categories - record.categories),
        refused=(earlier.refused | record.categories) - categories,
        links=frozenset(link.key for link in record.links),
        subject=frozenset(hashes_in(record.subject)) | earlier.subject,
    )


def renewed(record: RecordMetadata) -> Correction | None:
    """Updates the correction after a relabelling.

    Whoever corrected this version saw all of it, so their choice stands.
    """
    if record.corrected is None:
        return record.correction
    fresh = correction_of(replace(record, categories=record.corrected), record.corrected)
    if fresh is None or record.correction:
        return fresh
    # An earlier Wardkey kept only the categories that were chosen.
    return replace(fresh, added=record.corrected - record.marks.categories, refused=EVERY_CATEGORY - record.corrected)


def as_others_follow(record: RecordMetadata | None) -> object:
    """Returns all that `Corrections` reads of a corrected record when it labels another record."""
    if record is None or record.correction is None:
        return None
    return record.correction, record.chosen, record.subject, record.encounters, record.shadowed


def hashes_in(joined: bytes) -> Iterator[bytes]:
    return (joined[start : start + HASH_SIZE] for start in range(0, len(joined), HASH_SIZE))


class Corrections:
    """The corrections of one chart. `stand_ins` maps each duplicate to the record that is shown in its place."""

    def __init__(
        self, chart: Mapping[str, RecordMetadata], visits: Mapping[str, Collection[str]], stand_ins: Mapping[str, str]
    ) -> None:
        self._visits = visits
        self._of: dict[str, list[tuple[Correction, int]]] = defaultdict(list)  # each with the bits that it keeps
        self._in_visit: dict[str, list[tuple[Correction, int]]] = defaultdict(list)
        self._added: dict[bytes, frozenset[str]] = defaultdict(frozenset)
        self._added_to_bills: dict[bytes, frozenset[str]] = defaultdict(frozenset)
        for record in chart.values():
            if correction := record.correction:
                self._of[stand_ins.get(record.id, record.id)].append(own := (correction, bits_of(record.chosen)))
                for visit in visits[record.id] if record.kind != "claim" else ():
                    self._in_visit[visit].append(own)
                self._add(record, correction)

    def _add(self, record: RecordMetadata, correction: Correction) -> None:
        """A category added to a diagnosis or medicine holds wherever it is repeated, and any other only on claims."""
        if record.type != "Encounter" and correction.added:
            anywhere = record.type == "Condition" or record.type.startswith("Medication")
            for concept in correction.subject.union(hashes_in(record.subject)):
                (self._added if anywhere else self._added_to_bills)[concept] |= correction.added

    def added_to(self, record: RecordMetadata) -> frozenset[str]:
        """The categories that were added to another record, whose diagnosis, medicine or test this one repeats."""
        found: frozenset[str] = frozenset()
        for added in (self._added, self._added_to_bills) if record.kind == "claim" else (self._added,):
            if added:
                found = found.union(*(added.get(one, ()) for one in hashes_in(record.subject + record.repeats)))
        return found - record.correction.refused if record.correction else found

    def standing(self, record: RecordMetadata, cites: Sequence[tuple[str, str]]) -> tuple[Finding, ...]:
        """Returns the record's findings, without those that were cleared on it or on the record that it copies.

        A reason or a line of a bill counts as a copy if the record cites the original or shares its visit. A record's
        main code counts as a copy only if it cites the original, as a dispensing cites its prescription.
        """
        if not (self._of and record.findings):
            return record.findings
        cited = [(element, one) for element, id_ in cites for one in self._of.get(id_, ())]
        ordered = [one for element, one in cited if element not in _VISIT]
        nearby = [one for _, one in cited] + [
            one for visit in self._visits[record.id] for one in self._in_visit.get(visit, ())
        ]
        kept = []
        for finding in record.findings:
            bits = finding.bits
            if any(finding.source in correction.cleared for correction, _ in self._of.get(record.id, ())):
                continue
            for correction, still in ordered if finding.main and record.type != "Encounter" else nearby:
                if finding.source in correction.copied:
                    bits &= still
            if bits:
                kept.append(replace(finding, bits=bits))
        return tuple(kept)
