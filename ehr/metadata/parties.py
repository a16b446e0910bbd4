"""Warns a sender that a payer or a pharmacy in its records matches no known organisation."""

from collections.abc import Iterable

from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import Fault, Submission

_PARTIES = ("Organization", "Coverage", "")


def unmatched_parties(written: Iterable[tuple[RecordMetadata, Submission]]) -> list[Fault]:
    """One notice for each party, however many of the resolved records cite it."""
    notices: dict[str, Fault] = {}
    for record, submission in (one for one in written if one[0].parties and not one[0].void):
        dangling = {link.key for link in record.links if not link.found and link.type in _PARTIES}
        who = "payer" if record.kind in ("claim", "coverage") else "pharmacy"
        for party in (one for one in record.parties if one.key in dangling):
            result = "is known by the reference's display alone" if party.display else "can't see the record"
            notices.setdefault(party.key, Fault(submission, f"its {who} matches nothing that is stored, and {result}"))
    return list(notices.values())
