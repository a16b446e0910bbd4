"""Reads a whole FHIR Consent. Its status, scope and base policy decide what its root provision means."""

from dataclasses import replace

from ehr.fhir.codec import Resource
from ehr.fhir.systems import ACT_CODE
from ehr.provisions import codes
from ehr.provisions.clauses import CONSTRAINTS, Clause, Effect, read_provision, stated_effect
from ehr.provisions.elements import Element
from policies.engine.terms import RESEARCH

_ELEMENTS = (
    "resourceType", "meta", "implicitRules", "language", "text", "contained", "identifier", "status", "scope",
    "category", "patient", "dateTime", "performer", "organization", "sourceAttachment", "sourceReference", "policy",
    "policyRule", "verification", "provision",
)  # fmt: skip
_STATUSES = ("active", "draft", "proposed", "rejected", "inactive", "entered-in-error")
# The purposes to which a scope confines a root provision that names none.
_SCOPES = {"patient-privacy": (), "research": (RESEARCH,), "treatment": ("TREAT",)}
_RULES: dict[str, Effect] = {"OPTIN": "permit", "OPTINR": "permit", "OPTOUT": "deny", "OPTOUTE": "deny"}
_RULES_WITH_EXCEPTIONS = ("OPTINR", "OPTOUTE")


def is_active(consent: Resource) -> bool:
    status = Element("Consent", consent)["status"]
    if status.text not in _STATUSES:
        raise status.refusal(f"must be one of {', '.join(_STATUSES)}")
    return status.text == "active"


def read(resource: Resource) -> Clause:
    """What the consent says, whatever its status. Raises Unenforceable unless all of it is understood."""
    consent = Element("Consent", resource)
    consent.allow(_ELEMENTS)
    if consent["resourceType"].text != "Consent":
        raise consent["resourceType"].refusal("must be Consent")
    if rules := consent.get("implicitRules"):
        raise rules.refusal("changes the meaning in a way that Wardkey can't know")
    consent["patient"].reference()
    for verification in consent.each("verification"):
        verification.allow(("verified", "verifiedWith", "verificationDate"))
    scope = consent["scope"].concept(codes.CONSENT_SCOPE, _SCOPES)
    if scope is None:
        raise consent["scope"].refusal(f"only {', '.join(_SCOPES)} can govern access; an advance directive doesn't")

    provision = consent.get("provision") or Element("Consent.provision", {})
    base = _base_effect(consent, provision)
    rule = consent.get("policyRule")
    if rule and rule.concept(codes.CONSENT_POLICY, (codes.SELF_PAY,)):
        return _self_pay(provision)
    root = read_provision(provision, _root_effect(provision, base))
    # A refusal of an operation must not hide the chart.
    if scope == "treatment" and not any(part.purposes or part.access or part.limits_data for part in root.walk()):
        raise consent["scope"].refusal("a consent to treatment that names no purpose, action or data isn't on access")
    root = replace(root, purposes=root.purposes or _SCOPES[scope])
    if base == "deny" and root.effect == "permit":
        return Clause("deny", root.period, purposes=_SCOPES[scope], exceptions=(_opt_out_exception(root, provision),))
    return root


def _base_effect(consent: Element, provision: Element) -> Effect | None:
    """Returns the effect that applies where the provisions are silent. Other policies are prose, and state no rule."""
    rule = consent.get("policyRule")
    code = rule.concept(ACT_CODE, _RULES) if rule else None
    if rule and code in _RULES_WITH_EXCEPTIONS and not provision.members.keys() & {*CONSTRAINTS, "provision"}:
        raise rule.refusal("announces exceptions that no provision states")
    for policy in consent.each("policy"):
        policy.allow(("authority", "uri"))
        if (uri := policy.get("uri")) and uri.text in codes.CLOSED_POLICIES:
            if code and _RULES[code] == "permit" and stated_effect(provision) is None:
                raise uri.refusal("denies, while policyRule opts in")
            return "deny"
    return _RULES[code] if code else None


def _root_effect(provision: Element, base: Effect | None) -> Effect:
    if effect := stated_effect(provision):
        return effect
    if stated := [name for name in CONSTRAINTS if name in provision.members]:
        raise provision.refusal(f"has no type, so its limits ({', '.join(stated)}) could be a permit or a deny")
    if base is None:
        raise provision.refusal("has no type, and no policyRule says OPTIN or OPTOUT")
    return base


def _opt_out_exception(permit: Clause, provision: Element) -> Clause:
    """Under a base policy that denies, a root permit is the exception to it."""
    if not provision.members.keys() & (set(CONSTRAINTS) - {"period"}):
        raise provision["type"].refusal("permits everything, while the consent's policy denies everything")
    # Only at the root can a nested permit name more data than its parent.
    if permit.limits_data and any(one.effect == "permit" and one.limits_data for one in permit.exceptions):
        raise provision.refusal("nests permits under a policy that denies; make the root a deny and list them under it")
    return replace(permit, period=None)


def _self_pay(provision: Element) -> Clause:
    """The bill for self-paid care cites that care, so records that depend on the named ones are withheld too."""
    if stated_effect(provision) == "permit":
        raise provision["type"].refusal("a self-pay restriction must be a deny")
    root = read_provision(provision, "deny")
    if not root.limits_data:
        raise provision.refusal("a self-pay restriction must name the care that was paid for")
    kept = [(meaning, named) for meaning, named in root.data if meaning != "instance"]
    added = [("dependents", named) for meaning, named in root.data if meaning in ("instance", "related")]
    return replace(root, data=(*kept, *added), self_paid=True)
