"""What a consent's purpose codes mean in Wardkey, which acts for fewer purposes than HL7 names."""

from collections.abc import Collection, Iterable, Iterator

from ehr.consents import codes
from policies.engine import Provision
from policies.engine.terms import BREAK_GLASS, RESEARCH, Action, lineage

# Codes of v3-ActReason for which Wardkey has another name.
SYNONYMS = {"ETREAT": BREAK_GLASS, "MLTRAINING": codes.TRAINING}
# Wardkey can't tell which kind of research a release serves, so to refuse one kind is to refuse them all.
_KINDS_OF_RESEARCH = frozenset(
    {"BIORCH", "CLINTRCH", "CLINTRCHNPC", "CLINTRCHPC", "PRECLINTRCH", "DSRCH", "POARCH", "TRANSRCH"}
)


def enforced(named: Iterable[str], effect: str) -> tuple[str, ...]:
    """The purposes that a provision is enforced for, where it names these."""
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
    """The purposes for which a consent refuses something: those of each deny, and of all that encloses one."""
    for part in root.walk():
        # A root permit of some data denies the rest.
        if (part is root and part.limits_data) or any(one.effect == "deny" for one in part.walk()):
            yield from part.purposes
