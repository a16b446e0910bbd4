"""Watermarks: what makes a copy its recipient's own. No mark changes a clinical value.

One call marks what the gate has released from a chart:

    release = gate.read_chart(actor, patient)
    copies = mark(release.resources, recipient_of(actor), Disclosure(release.patient, release.event))

Each copy has the disclosure's reference in `meta.tag`. An outside organisation's copies also have its own ids, in `id`
and in every reference, the same in every response and export. `recipient_of` takes a query, so ask it once for a job.
`Marker(recipient).plain(id)` turns an id that the recipient sends into the gate's, and `id_of` does the reverse.
"""

from ehr.marks.marker import Marker, drop_reference, mark, recipient_of
from ehr.marks.references import Disclosure

__all__ = ["Disclosure", "Marker", "drop_reference", "mark", "recipient_of"]
