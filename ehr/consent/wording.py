"""Say what a Consent does, in sentences for the patient. They are plain text, which a page must escape."""

from collections.abc import Iterator
from dataclasses import replace

from ehr.consent import phrases
from ehr.consent.phrases import Names
from ehr.fhir.codec import Resource
from ehr.provisions.clauses import Clause
from ehr.provisions.elements import Unenforceable
from ehr.provisions.reading import is_active, read
from policies.editing.wording import capital
from policies.engine.terms import BREAK_GLASS, LEVELS, RANK, RESTRICTED


def describe(consent: Resource, names: Names) -> list[str]:
    """`names` gives the name of a person or record that a Reference points to, or "" to use its `display`."""
    try:
        active, root = is_active(consent), read(consent)
    except Unenforceable as error:
        return ["This consent can't be applied as it is written, so it has no effect.", f"The cause: {error.reason}."]
    sentences = [] if active else ["This consent is not in force. These were its terms."]
    sentences += _rules(root, names)
    if root.period:
        sentences.append(f"This applies {phrases.period(root.period)}.")
    return [*sentences, *_caveats(root)]


def _rules(root: Clause, names: Names) -> Iterator[str]:
    if root.self_paid:
        yield "You paid for this care yourself."
    if _is_yes_to_research(root):
        agreed = _inherit(root.exceptions[0], root)
        yield _sentence(agreed, names)
        yield from _exceptions(agreed, names, top=True)
        yield "Nobody may use your records for any other research."
        return
    if _is_frame(root):
        root = _inherit(root.exceptions[0], root)
        yield _sentence(root, names, may="may also")
    else:
        yield _sentence(root, names)
        if _grants_data(root):
            purposes = f" for {'this purpose' if len(root.purposes) == 1 else 'these purposes'}" * bool(root.purposes)
            unless = ", unless this consent says so below" * any(map(_grants_data, root.exceptions))
            yield f"They may not {_verb(root, 'or')} your other records{purposes}{unless}."
    yield from _exceptions(root, names, top=True)


def _is_yes_to_research(root: Clause) -> bool:
    """Whether the consent denies all research except for some uses, which the patient reads as a yes."""
    if root.effect != "deny" or not root.for_research or root.recipients or root.limits_data:
        return False
    match root.exceptions:
        case [Clause(effect="permit", period=None, recipients=(), for_research=True, limits_data=False)]:
            return True
    return False


def _is_frame(root: Clause) -> bool:
    """Whether the root is a general permit whose only job is to hold one permit of some data."""
    if root.effect == "deny" or root.purposes or root.limits_data or len(root.exceptions) != 1:
        return False
    return _grants_data(root.exceptions[0]) and not root.exceptions[0].period


def _grants_data(clause: Clause) -> bool:
    return clause.effect == "permit" and clause.limits_data


def _inherit(clause: Clause, parent: Clause) -> Clause:
    """Each sentence says whom it is about, since "they" could be anyone named before."""
    if not clause.recipients:
        clause = replace(clause, recipients=parent.recipients, self_paid=parent.self_paid)
    return replace(clause, purposes=clause.purposes or parent.purposes, access=clause.access or parent.access)


def _exceptions(parent: Clause, names: Names, *, top: bool = False) -> Iterator[str]:
    for exception in parent.exceptions:
        clause, agrees = _inherit(exception, parent), exception.effect == parent.effect
        widens = top and agrees and _grants_data(clause)
        if parent.limits_data and not widens:
            lead = "Of those records," if agrees else "But of those records,"
        elif top:
            lead = "In addition," if agrees else "But"
        else:
            lead = "Within that," if agrees else "Within that, though,"
        when = f" (this applies {phrases.period(clause.period)})" if clause.period else ""
        records = "them" if parent.limits_data and not clause.limits_data else None
        yield _sentence(clause, names, lead=f"{lead} ", records=records, tail=when)
        yield from _exceptions(clause, names)


def _sentence(
    clause: Clause, names: Names, *, lead: str = "", may: str = "may", records: str | None = None, tail: str = ""
) -> str:
    people = phrases.people(clause, names)
    if clause.effect == "permit":
        anyone = "researchers" if clause.for_research else "people whose role allows it"
        opening = f"{people or anyone} {may} {_verb(clause, 'and')}"
    elif people:
        opening = f"{people} may not {_verb(clause, 'or')}"
    else:
        nobody = "nobody" if clause.for_research or "write" in clause.access else "nobody but you"
        opening = f"{nobody} may {_verb(clause, 'or')}"
    text = f"{lead}{opening} {records or phrases.records(clause, names)}{phrases.purposes(clause)}{tail}."
    return capital(text)


def _verb(clause: Clause, conjunction: str) -> str:
    see = "use" if clause.for_research else "see"
    if clause.access == {"write"}:
        return "change"
    return f"{see} {conjunction} change" if "write" in clause.access else see


def _caveats(root: Clause) -> Iterator[str]:
    """Describes what the engine does beyond the consent's own terms, wherever that could surprise the patient."""
    parts = list(root.walk())
    if any(part.data_period for part in parts):
        yield "A record with no date, or one that runs past these dates, stays hidden."
    if any(map(_opens_sensitive, parts)):
        yield "If another of your consents hides a record, it stays hidden."
    elif any(part.effect == "permit" and part.recipients for part in parts):
        yield "This gives nobody more than their role allows, and opens no sensitive records that are closed to them."
    limiting = [part for part in parts if part.effect == "deny" or (part is root and part.limits_data)]
    if not limiting or root.for_research or root.self_paid:
        return
    if not root.access and any(not part.access for part in limiting):
        yield "Whoever may not see these records may not add to them either."
    if any(part.labels for part in limiting):
        yield "No category hides your allergies from someone who prescribes or dispenses your medicines."
    about_emergencies = [part for part in parts if BREAK_GLASS in part.purposes]
    if any(part.effect == "permit" and part.recipients for part in about_emergencies):
        yield "In an emergency, anyone else sees no more than on an ordinary day."
    elif not about_emergencies:
        yield "In an emergency, a clinician can still see your clinical records, and you will be told."


def _opens_sensitive(clause: Clause) -> bool:
    sensitive = (label not in LEVELS or RANK[label] >= RANK[RESTRICTED] for label in clause.labels)
    return clause.effect == "permit" and any(sensitive)
