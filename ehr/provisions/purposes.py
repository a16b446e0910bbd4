"""What a consent's purpose codes mean in Wardkey, which acts for fewer purposes than HL7 names."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from ehr.provisions import codes
from policies.engine import Provision
from policies.engine.terms import BREAK_GLASS, RESEARCH, Action, lineage

# Codes of v3-ActReason for which Wardkey has another name.
SYNONYMS = {"ETREAT": BREAK_GLASS, "MLTRAINING": codes.TRAINING}
# Wardkey can't tell which kind of research a release serves, so to refuse one kind is to refuse them all.
_KINDS_OF_RESEARCH = frozenset(
    {"BIORCH", "CLINTRCH", "CLINTRCHNPC", "CLINTRCHPC", "PRECLINTRCH", "DSRCH", "POARCH", "TRANSRCH"}
)


def enforced(named: Iterable[str], effect: str) -> tuple[str, ...]:
    """Returns the purposes for which a provision that names these is enforced."""
    found = [SYNONYMS.get(code.upper(), code) for code in named]
    if effect == "deny" and any(code.upper() in _KINDS_OF_RESEARCH for code in found):
        found.append(RESEARCH)
    return tuple(dict.fromkeys(found))


def actions(stated: Iterable[Action], purposes: Collection[str]) -> frozenset[Action]:
    """Reading includes use in statistics and models, where the purpose is research or absent."""
    found = frozenset(stated)
    for_research = not purposes or any(RESEARCH in lineage(purpose) for purpose in purposes)
    return found | {"aggregate"} if "read" in found and for_research else found


def refused_for(root: Provision) -> Iterator[str]:
    """Yields the purposes of each deny in the consent, and of each provision that encloses a deny."""
    for part in root.walk():
        # A root permit of some data denies the rest.
        if (part is root and part.limits_data) or any(one.effect == "deny" for one in part.walk()):
            yield from part.purposes


def with_research_refused(root: Provision) -> Provision:
    """Enforces "treat me, but train no model", although a root for treatment is never asked about training.

    The root takes on each research purpose that one of its exceptions denies outright, so it permits nothing new.
    """
    if root.effect != "permit" or not root.purposes or root.recipients or root.actions:
        return root
    outright = (one for one in root.exceptions if _denies_outright(one))
    refused = {purpose for one in outright for purpose in one.purposes if RESEARCH in lineage(purpose)}
    return replace(root, purposes=root.purposes | {one for one in refused if not _meet({one}, root.purposes)})


def has_idle_refusal(provision: Provision, within: Collection[Collection[str]] = ()) -> bool:
    """Whether a deny names purposes for which it can never be asked. `within` are those of the enclosing provisions."""
    if provision.effect == "deny" and provision.purposes:
        of_research = all(RESEARCH in lineage(purpose) for purpose in provision.purposes)
        if of_research and provision.actions == {"write"}:
            return True
        if any(not _meet({purpose}, outer) for outer in within for purpose in provision.purposes):
            return True
    within = [*within, provision.purposes] if provision.purposes else within
    return any(has_idle_refusal(one, within) for one in provision.exceptions)


def _denies_outright(provision: Provision) -> bool:
    plain = Provision("deny", purposes=provision.purposes, actions=provision.actions)
    return provision == plain and (not provision.actions or {"read", "aggregate"} <= provision.actions)


def _meet(some: Collection[str], others: Collection[str]) -> bool:
    """Whether one request can be for a purpose of each."""
    return any(one in lineage(other) or other in lineage(one) for one in some for other in others)
