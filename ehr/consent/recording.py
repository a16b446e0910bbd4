"""Giving, superseding and withdrawing consents.

Each is a new version of a Consent record, so nothing is edited. `dateTime` is the day it was signed, and the version's
own time is when it was entered. All raise `Refused`, or `ConsentError` with a message for the one who asked.
"""

import secrets
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date

from django.utils.timezone import localdate

from ehr import gate
from ehr.consent import drafting
from ehr.consent.drafting import Draft, Scan
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, texts
from ehr.gate import ChartChanges
from ehr.metadata.ids import owner_of
from ehr.metadata.labels import CATEGORIES
from ehr.metadata.submissions import Conflict, InvalidRecord, Submission
from ehr.notifications import Link, notify, own_accounts
from ehr.provisions.elements import Unenforceable
from policies.actors import Actor
from policies.ledger import Chain


class ConsentError(ValueError):
    """Nothing was stored."""


class Outdated(ConsentError):
    """The consent was entered or changed since the asker last saw it."""


def give_consent(*, by: Actor, patient: str, draft: Draft, everything: bool = False) -> str:
    """Returns the record's id.

    A deny with nothing selected hides the whole chart from everyone, and is made only with `everything`.
    """
    consent = _built(draft, patient, everything)
    return store(by, patient, [Submission(consent, f"given-{secrets.token_hex(8)}", after=0)])[0]


def supersede_consent(*, by: Actor, consent: str, after: int, draft: Draft, everything: bool = False) -> None:
    """The new terms replace version `after` in one step, so there is no moment at which neither holds."""
    patient, earlier = owner_of(consent), _latest(by, consent)
    _check_order(draft.signed, earlier)
    store(by, patient, [Submission(_built(draft, patient, everything), "", record=consent, after=after)])


def withdraw_consent(*, by: Actor, consent: str, after: int, signed: date, scan: Scan | None = None) -> None:
    earlier = _latest(by, consent)
    if earlier.get("status") != "active":
        raise Outdated("This consent is no longer in force.")
    _check_signed(signed)
    _check_order(signed, earlier)
    store(by, owner_of(consent), [replace(withdrawal(earlier, signed, scan), after=after)])


def answer_research(
    *,
    by: Actor,
    patient: str,
    statistics: bool,
    training: bool,
    signed: date,
    withheld: Collection[str] = (),
    scan: Scan | None = None,
) -> None:
    """Replaces every earlier answer that the actor can see. A proxy's answer withholds all sensitive categories."""
    draft = research_draft(by, patient, statistics=statistics, training=training, signed=signed, withheld=withheld)
    consent, earlier = _built(replace(draft, scan=scan), patient), research_answers(by, patient)
    for one in earlier:
        _check_order(signed, one)
    if earlier:
        answer = Submission(consent, "", record=earlier[0]["id"], after=version_of(earlier[0]))
    else:
        # Under one key, two first answers can't both stand. A proxy's must not meet one that is hidden from them.
        answer = Submission(consent, f"research-{secrets.token_hex(8)}" if acts_for(by, patient) else "research")
    store(by, patient, [answer, *(withdrawal(one, signed) for one in earlier[1:])])


def research_draft(
    by: Actor, patient: str, *, statistics: bool, training: bool, signed: date, withheld: Collection[str] = ()
) -> Draft:
    closed = CATEGORIES if acts_for(by, patient) else sorted(withheld)
    return drafting.research(statistics=statistics, training=training, signed=signed, withheld=closed)


def research_answers(actor: Actor, patient: str) -> list[Resource]:
    return [one for one in active_consents(actor, patient) if "research" in texts(one, "scope.coding.code")]


def active_consents(actor: Actor, patient: str) -> list[Resource]:
    return [
        one for one in gate.read(actor, gate.Search(patient, ["Consent"])).resources if one.get("status") == "active"
    ]


def acts_for(actor: Actor, patient: str) -> bool:
    """Whether the actor reaches this patient only as a proxy."""
    return gate.permissions(actor, patient).context.ties == {"proxy"}


def version_of(consent: Resource) -> int:
    return int(consent["meta"]["versionId"])


def withdrawal(consent: Resource, signed: date, scan: Scan | None = None) -> Submission:
    """Returns an inactive version of the consent. The earlier scan and signatures stay with the earlier version."""
    left_out = ("id", "meta", "text", "sourceAttachment", "sourceReference", "performer", "verification")
    ended = {name: value for name, value in consent.items() if name not in left_out}
    ended |= {"status": "inactive", "dateTime": signed.isoformat()}
    ended["patient"] = {"reference": f"Patient/{owner_of(consent['id'])}"}
    if scan:
        ended["sourceAttachment"] = {"contentType": scan.content_type, "data": b64encode(scan.content).decode()}
    return Submission(ended, "", record=consent["id"], after=version_of(consent))


def store(
    by: Actor,
    patient: str,
    submissions: list[Submission],
    step: Callable[[Chain], None] | None = None,
    news: str = "Someone recorded or changed a privacy choice on your behalf.",
) -> list[str]:
    """Writes the consents, and runs `step` in the same transaction.

    The patient is notified with `news`, unless they made the change themselves. A proxy is never notified.
    """

    def then(chains: Mapping[str, Chain], _: object) -> None:
        if step:
            step(chains[patient])
        notify(chains[patient], own_accounts(chains[patient]), news, Link("consents", (patient,)))

    try:
        return gate.write(by, [ChartChanges(patient, submissions)], then=then).records
    except (Conflict, gate.WriteContention):
        raise Outdated("This was saved already, or someone changed it in the meantime. Look at it again.") from None
    except InvalidRecord as invalid:
        raise ConsentError(f"Nothing was saved: {invalid}.") from None


def _latest(by: Actor, consent: str) -> Resource:
    return gate.read(by, gate.Record("Consent", consent)).resources[0]


def _built(draft: Draft, patient: str, everything: bool = False) -> Resource:
    _check_signed(draft.signed)
    selected = draft.limits_data or draft.recipients or draft.purposes or draft.self_paid
    if draft.effect == "deny" and not selected and not everything:
        raise ConsentError("Nothing is selected, so this would hide the whole record from everyone.")
    if draft.validity.last and draft.validity.last < draft.signed:
        raise ConsentError("The consent would end before it was signed.")
    try:
        return drafting.build(draft, patient)
    except Unenforceable as error:
        raise ConsentError(f"These choices can't be enforced: {error.reason}.") from None


def _check_signed(signed: date) -> None:
    if signed > localdate():
        raise ConsentError("The date signed can't be in the future.")


def _check_order(signed: date, earlier: Resource) -> None:
    """A paper that turns up late must not undo what the patient has said since."""
    if signed.isoformat() < min(text(earlier, "dateTime")[:10], localdate().isoformat()):
        raise ConsentError("This was signed before the consent that it would replace, so the later one stands.")
