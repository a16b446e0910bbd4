"""Names for a list that holds patients' ids. Each patient who is named has that in their log."""

from collections.abc import Iterable

from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.queries.patients import LARGEST_PAGE
from policies.actors import Actor
from wardkey.portal.present.banner import Identity, identity


def identities(actor: Actor, patients: Iterable[str]) -> dict[str, Identity]:
    """Of those whom the actor may see, up to a page of them."""
    ids = tuple(dict.fromkeys(patients))[:LARGEST_PAGE]
    found = gate.read(actor, gate.Patients(gate.Criteria(among=ids), count=len(ids))).patients if ids else ()
    return {one["id"]: identity(one, localdate()) for one in found}
