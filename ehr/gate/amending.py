"""Saving a changed copy of a record."""

from collections.abc import Collection

from ehr.fhir.codec import Resource
from ehr.gate.vault import owner_of
from ehr.gate.writing import Filed, file
from ehr.metadata.submissions import ChartChanges, Submission
from policies.actors import Actor


def amend(actor: Actor, resource: Resource, *, after: int, labels: Collection[str] | None = None) -> Filed:
    """Stores the actor's copy of version `after`, as they have changed it, with all that they were not shown.

    Raises what `file` does, and `Conflict` if there is a later version.
    """
    id_, given = resource["id"], None if labels is None else frozenset(labels)
    return file(actor, [ChartChanges(owner_of(id_), [Submission(resource, "", record=id_, after=after, labels=given)])])
