"""What a dataset takes from one chart, kept sealed under the patient's key so that the next cohort need not open it.

A summary holds for one revision of the chart and one set of verdicts. It is never a consent: that is decided afresh.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from django.db import Error as DatabaseFailure
from django.db.transaction import atomic

from audit import sql
from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import elements, text
from ehr.fhir.modifiers import own_modifiers
from ehr.gate.access import ChartAccess
from ehr.gate.store.records import RecordStore
from ehr.models.records import Summary
from policies import ledger
from policies.actors import Actor
from policies.engine import Verdicts, cohorts
from policies.engine.cohorts import Form
from policies.engine.context import DecisionContext
from policies.ledger import Chain
from privacy.keys import masters

_log = logging.getLogger("wardkey.research")

_AT_ONCE = 250
_LENGTH = 4  # bytes that say how much of a summary is not padding
_HERITAGE = tuple(f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{name}" for name in ("race", "ethnicity"))

_STORE = """
INSERT INTO ehr_summary (recipe, owner, revision, stamp, sealed) SELECT %s, id, revision, %s, %s FROM ehr_chart
 WHERE id = %s AND revision = %s
    ON CONFLICT (recipe, owner)
    DO UPDATE SET revision = excluded.revision, stamp = excluded.stamp, sealed = excluded.sealed
"""


class Recipe(NamedTuple):
    id: str  # of the dataset
    edition: bytes  # differs whenever `rows` could give something else for the same records
    types: frozenset[str]
    size: int  # the most that `rows` gives. Every summary is padded to it, so its length tells nothing.
    rows: Callable[[Resource, Sequence[Resource]], bytes]  # from the Patient, and the permitted records of those types


class Eligibility(NamedTuple):
    """Of all patients whose consents have one form."""

    form: Form
    member: bool
    stamp: str  # of the summaries that hold for them; empty if none is kept
    timed: Form


class Summaries:
    def __init__(self, actor: Actor, recipe: Recipe, context: DecisionContext, purpose: str) -> None:
        self.recipe = recipe
        self._actor, self._context, self._purpose = actor, context, purpose

    def standing(self, form: Form) -> Eligibility:
        if not cohorts.admits(self._context, form, self._purpose):
            return Eligibility(form, False, "", ())
        parts = [part for root in form for part in root.walk()]
        timed = form if any(part.start is not None or part.end is not None for part in parts) else ()
        if any(part.selector for part in parts):  # what its sealed terms match is worked out each time
            return Eligibility(form, True, "", timed)
        verdicts = Verdicts(self._context.policy, cohorts.request(self._context, form, self._purpose))
        if verdicts.minds_addressee:
            return Eligibility(form, True, "", timed)
        view = msgspec.json.encode([self.recipe.edition, verdicts.table(), verdicts.fields], order="deterministic")
        return Eligibility(form, True, hashlib.sha256(view).hexdigest()[:16], timed)

    def open(self, patient: str, revision: int, wrapped: bytes, master: int, stamp: str, sealed: bytes) -> bytes:
        padded = RecordStore(masters.unwrap(patient, wrapped, master)).cipher.open(sealed, self._place(revision, stamp))
        return padded[_LENGTH : _LENGTH + int.from_bytes(padded[:_LENGTH])]

    def renew(self, wanted: Mapping[str, tuple[int, Eligibility]]) -> Iterator[tuple[str, bytes]]:
        """Opens these charts. One that has moved past the revision given is used as it is, and not kept."""
        for patients in sql.chunks(wanted, _AT_ONCE):
            fresh = []
            chains = {name: one for name, one in ledger.unlocked(self._actor, *patients).items() if one.exists}
            # A missing master key is no fault of one chart, and stops the job here.
            for patient, chain, store in [(name, one, RecordStore(one.keys)) for name, one in chains.items()]:
                revision, standing = wanted[patient]
                rows = self._rows_if_possible(chain, store, standing)
                if rows is not None and standing.stamp:
                    padded = len(rows).to_bytes(_LENGTH) + rows.ljust(self.recipe.size, b"\0")
                    sealed = store.cipher.seal(padded, self._place(revision, standing.stamp))
                    fresh.append((self.recipe.id, standing.stamp, sealed, patient, revision))
                yield patient, rows or b""
            if fresh:
                with atomic():
                    sql.execute_many(_STORE, fresh)

    def _rows_if_possible(self, chain: Chain, store: RecordStore, standing: Eligibility) -> bytes | None:
        """None if the chart's records raise any error. A job that failed on one would tell that the chart has it."""
        try:
            return self._rows(chain, store, standing)
        except DatabaseFailure:
            raise
        except Exception:
            _log.exception("a chart could not be read for a dataset, and was left out")
            return None

    def _rows(self, chain: Chain, store: RecordStore, standing: Eligibility) -> bytes:
        # Selectors need their consents' ids. Without ids, all who gave the same consent share one table of verdicts.
        named = self._context._replace(consents=chain.context.consents)
        chain.context = cohorts.under(self._context, standing.form) if standing.stamp else named
        access = ChartAccess(chain, "aggregate", store)
        stored = store.by_type({*self.recipe.types, "Patient"}, bodies=True)
        identity = stored.pop(chain.name, None)
        if identity is None or not access.shows(identity.metadata):
            return b""
        if own_modifiers(patient := decode(store.content(identity))):  # it may say that this is no real patient
            return b""
        visible = access.visible(record for _, record in sorted(stored.items()) if not record.metadata.void)
        return self.recipe.rows(_coarse(patient) if "identity" in access.fields else {}, list(access.redact(visible)))

    def _place(self, revision: int, stamp: str) -> str:
        return f"summary/{self.recipe.id}/{revision}/{stamp}"


def _coarse(patient: Resource) -> Resource:
    """All that research gets of who someone is: no name, identifier, street or day of birth."""
    died = text(patient, "deceasedDateTime")[:4]
    return {
        "gender": text(patient, "gender"),
        "birthDate": text(patient, "birthDate")[:4],
        "deceasedBoolean": bool(died) or patient.get("deceasedBoolean") is True,
        "deceasedDateTime": died,
        "address": [
            {part: text(one, part) for part in ("district", "city", "state")} for one in elements(patient, "address")
        ],
        "extension": [one for one in elements(patient, "extension") if one.get("url") in _HERITAGE],
    }


def forget_summaries(recipe: str) -> None:
    Summary.inside_the_gate.filter(recipe=recipe).delete()
