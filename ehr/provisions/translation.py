"""Turn a FHIR Consent into the engine's provision and the selectors that it names: all of it, or none."""

from collections.abc import Callable, Iterable
from datetime import tzinfo
from typing import Any, NamedTuple, Protocol

from ehr.fhir.codec import Resource
from ehr.provisions import codes, purposes
from ehr.provisions.clauses import Clause
from ehr.provisions.elements import Element, Unenforceable
from ehr.provisions.reading import is_active, read
from ehr.provisions.selectors import Selector
from policies.engine import Provision
from policies.engine.terms import LEVELS

__all__ = ["Context", "Translation", "Unenforceable", "translate"]


class Context(Protocol):
    """What one patient's hospital knows. A reference holds text, and an actor's may have only a `display`."""

    @property
    def zone(self) -> tzinfo:
        """The zone of a date that has no offset."""

    def token(self, category: str) -> str:
        """The patient's token for one of `ehr.metadata.labels.CATEGORIES`."""

    def recipients(self, reference: dict[str, Any]) -> frozenset[str]:
        """The handles of a person, organisation, role or group; none if nobody is known."""

    def record(self, reference: dict[str, Any]) -> str | None:
        """The id of one of this patient's records, which may not have arrived yet."""

    def authors(self, reference: dict[str, Any]) -> frozenset[str]:
        """The names under which records list this author; none if nobody is known."""


class Translation(NamedTuple):
    provision: Provision
    selectors: dict[str, Selector]
    local_purposes: frozenset[str]  # the purpose codes that it takes from other systems than HL7's


def translate(consent: Resource, *, name: str, context: Context) -> Translation | None:
    """Returns None for an inactive consent. Selectors are called `name.0`, `name.1` and so on, and logged in clear."""
    if not is_active(consent):
        return None
    selectors: dict[str, Selector] = {}

    def provision(clause: Clause) -> Provision:
        selector = f"{name}.{len(selectors)}" if clause.selects else None
        if selector:
            selectors[selector] = _selector(clause, context)
        start, end = clause.period.period(context.zone) if clause.period else (None, None)
        recipients = _resolve(clause.recipients, context.recipients)
        return Provision(
            effect=clause.effect,
            start=start,
            end=end,
            recipients=recipients | {codes.INSURERS} if clause.self_paid else recipients,
            purposes=frozenset(clause.purposes),
            actions=purposes.actions(clause.access, clause.purposes),
            labels=frozenset(label if label in LEVELS else context.token(label) for label in clause.labels),
            selector=selector,
            exceptions=tuple(map(provision, clause.exceptions)),
        )

    root = read(consent)
    local = frozenset(code for clause in root.walk() for code in clause.local_purposes)
    return Translation(purposes.with_research_refused(provision(root)), selectors, local)


def _selector(clause: Clause, context: Context) -> Selector:
    def meaning(wanted: str) -> list[Element]:
        return [reference for given, reference in clause.data if given == wanted]

    return Selector(
        effect=clause.effect,
        types=frozenset(clause.types),
        instances=_records(meaning("instance"), context),
        related=_records(meaning("related"), context),
        dependents=_records(meaning("dependents"), context),
        authored_by=_resolve(meaning("authoredby"), context.authors),
        authors=_resolve(clause.authors, context.authors),
        period=clause.data_period.period(context.zone) if clause.data_period else None,
    )


def _resolve(references: Iterable[Element], look_up: Callable[[dict[str, Any]], frozenset[str]]) -> frozenset[str]:
    """Resolves every reference or refuses. Dropping one would weaken a deny, and an empty set means everybody."""
    found: set[str] = set()
    for reference in references:
        if not (names := look_up(reference.value)):
            raise reference.refusal(
                "is nobody that Wardkey knows; cite an imported Practitioner or Organization, give an organisation's"
                f" name as the display, or use an identifier of {codes.RECIPIENT}, such as role:insurer"
            )
        found |= names
    return frozenset(found)


def _records(references: Iterable[Element], context: Context) -> frozenset[str]:
    found = set()
    for reference in references:
        if (record := context.record(reference.value)) is None:
            raise reference.refusal("is not a record of this patient")
        found.add(record)
    return frozenset(found)
