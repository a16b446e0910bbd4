"""Watermarks, which tie a copy to its recipient. No mark changes a clinical value.

Each copy has a disclosure reference in `meta.tag`. An outside organisation's copies also have its own ids, in `id` and
in every reference, the same in every response and export. The gate puts those ids in when a query is `marked`.
`Marker(recipient).plain(id)` turns an id that the recipient sends into the gate's, and `id_of` does the reverse.
"""

from ehr.marks.marker import Marker, drop_reference, recipient_of
from ehr.marks.references import Disclosure

__all__ = ["Disclosure", "Marker", "drop_reference", "recipient_of"]
