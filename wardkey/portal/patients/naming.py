"""Looks up the names for a list of patient ids. Each patient who is named gets an event in their log."""

from collections.abc import Iterable

from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.queries.patients import LARGEST_PAGE
from policies.actors import Actor
from wardkey.portal.present.banner import Identity, identity


def identities(actor: Actor, patients: Iterable[str]) -> dict[str, Identity]:
    """Returns the identities of the patients whom the actor may see, for the first `LARGEST_PAGE` ids."""
    ids = tuple(dict.fromkeys(patients))[:LARGEST_PAGE]
    found = gate.read(actor, gate.Patients(gate.Criteria(among=ids), count=len(ids))).patients if ids else ()
    return {one["id"]: identity(one, localdate()) for one in found}
