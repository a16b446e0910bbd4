"""A trace's findings in words, for the pages and the command."""

from ehr.disclosure.disputes import Leak, Standing
from ehr.disclosure.tracing import Disclosed
from policies.editing import wording
from policies.engine.terms import Field
from wardkey.portal.log import words

NO_MATCH = "No mark of this hospital's was found. That clears nobody: a copy cut down to its values has no marks."
STRENGTHS = {
    "lead": "This is a lead and not proof, since the hospital could have made these marks too.",
    "proof": "This is proof: the recipient's own signed opening confirms marks that the hospital could not have known.",
}
_WORTH_SAYING: frozenset[Field] = frozenset({"contact", "ssn", "national-ids", "money", "notes"})
_STANDINGS: dict[Standing, str] = {
    "too-few": "A claim needs at least {needed} of them.",
    "claimable": "That is enough for proof. The operator can start a dispute with `wardkey dispute claim`.",
    "claimed": "A claim has been made, and waits for the recipient's opening.",
    "recipient": "The dispute has implicated the recipient.",
    "hospital": "The copy has variants that the recipient never held, which points to the hospital's side.",
    "old-format": "It has format 1, in which the hospital could learn the bits, so it is no proof.",
}


def terms(disclosed: Disclosed) -> str:
    purpose = f"Only for: {words.purpose(disclosed.purpose).lower()}." if disclosed.purpose else ""
    kinds = f"Covered: {words.kinds(disclosed.kinds).lower()}." if disclosed.kinds else ""
    left_out = _WORTH_SAYING - set(disclosed.fields) if disclosed.fields else ()
    without = f"Without {wording.FIELDS.listed(left_out)}." if left_out else ""
    handling = "Restricted records were not to be passed on or reused." if disclosed.outside and kinds else ""
    return " ".join(filter(None, (purpose, kinds, without, handling)))


def leak(found: Leak) -> str:
    standing = _STANDINGS[found.standing].format(needed=found.needed)
    return f"Asymmetric export {found.transfer.id}: {len(found.positions)} secret bits show. {standing}"
