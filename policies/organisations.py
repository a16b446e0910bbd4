"""Insurers, pharmacies and partner hospitals, known by name."""

import unicodedata
from collections.abc import Iterable

from policies import ledger
from policies.actors import Actor
from policies.engine.terms import OrganisationKind
from policies.events import OrganisationSet
from policies.models import Organisation, seal_name
from privacy.models import organisation_keys


def organisation_id(kind: OrganisationKind, name: str) -> str:
    """Follows from the name, so a payer's claims and its users meet whichever comes first."""
    spelling = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return organisation_keys().pseudonym(f"organisation/{kind}", spelling)[:8].hex()


def introduce(kind: OrganisationKind, name: str) -> OrganisationSet:
    id_ = organisation_id(kind, name)
    return OrganisationSet(id_, kind, seal_name(name.strip(), id_))


def introduce_all(*, by: Actor, names: Iterable[tuple[OrganisationKind, str]]) -> None:
    """Makes known those of the payers and pharmacies found in imported records that are not known yet."""
    known = set(Organisation.objects.values_list("id", flat=True))
    new = {change.id: change for kind, name in sorted(names) if (change := introduce(kind, name)).id not in known}
    if new:
        with ledger.organisation(by, change=True) as home:
            for change in new.values():
                home.record("write-directory", changes=[change])
