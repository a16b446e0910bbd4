"""Decides whether a note was written late enough to retell care that a consent withholds. In doubt, it was."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple

import msgspec

from ehr.fhir.dates import Span
from ehr.gate.consent_terms import open_terms
from ehr.metadata.notes import confirmed_of
from ehr.metadata.records import RecordMetadata
from ehr.provisions.selectors import Selector
from policies.ledger import Chain, Permissions
from privacy.keys.cipher import Keys


class WithheldCare(NamedTuple):
    """The visits and records, or the period, that one selector withholds."""

    digest: bytes  # of the selector, by which a review remembers it
    dates: tuple[Span | None, ...]
    since: float  # the time from which a note could retell it


def named_by(selector: Selector) -> frozenset[str]:
    return selector.instances | selector.related | selector.dependents


def is_copy(texts: frozenset[bytes], other: frozenset[bytes]) -> bool:
    """Given the digests of two notes' texts: whether one holds all of the other."""
    return bool(texts and other) and (texts <= other or other <= texts)


def withheld_by(selector: Selector, records: Mapping[str, RecordMetadata]) -> WithheldCare | None:
    """Returns the care that the selector withholds, or None if it names no visit, record or period."""
    dates = [records[id_].dates if id_ in records else None for id_ in sorted(named_by(selector))]
    if selector.effect != "deny" or not (dates or selector.period):
        return None
    digest = hashlib.blake2b(msgspec.json.encode(selector, order="deterministic"), digest_size=8).digest()
    dates = dates or [selector.period]
    return WithheldCare(digest, tuple(dates), min(-inf if not one or one[0] is None else one[0] for one in dates))


def refusals_in(chart: Permissions, keys: Keys) -> Iterator[Selector]:
    """The denying selectors of each consent that has not run out, whoever it is about."""
    for name, root in chart.context.consents.items():
        if (root.end is None or root.end > chart.context.time) and any(part.selector for part in root.walk()):
            terms = open_terms(keys, name, chart.sealed_terms[name])
            yield from (one for one in terms.values() if one.effect == "deny")


def written_by(record: RecordMetadata) -> float:
    """Returns the latest time at which the text can have been written.

    The record's own date is used only if nobody can have added to the text since.
    """
    latest, end = record.versions[-1], record.dates[1] if record.dates else None
    if end is None:
        return inf
    return end if latest.imported and record.version == 1 else max(end, latest.saved)


def moves_what_is_withheld(
    chain: Chain, before: Mapping[str, RecordMetadata], changed: Iterable[RecordMetadata]
) -> bool:
    """Whether a record that a consent names has a new date or review, which can affect every note in every view."""
    named = frozenset[str]().union(*map(named_by, refusals_in(chain, chain.keys)))
    pairs = ((before.get(one.id), one) for one in changed if one.id in named)
    return any(old is None or (old.dates, confirmed_of(old)) != (new.dates, confirmed_of(new)) for old, new in pairs)
