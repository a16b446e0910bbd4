"""Insurers, pharmacies and partner hospitals, known by name."""

import unicodedata

from policies.engine.terms import OrganisationKind
from policies.events import OrganisationSet
from policies.models import seal_name
from privacy.models import organisation_keys


def organisation_id(kind: OrganisationKind, name: str) -> str:
    """Follows from the name, so a payer's claims and its users meet whichever comes first."""
    spelling = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return organisation_keys().pseudonym(f"organisation/{kind}", spelling)[:8].hex()


def introduce(kind: OrganisationKind, name: str) -> OrganisationSet:
    id_ = organisation_id(kind, name)
    return OrganisationSet(id_, kind, seal_name(name.strip(), id_))
