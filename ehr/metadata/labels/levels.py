"""Read the confidentiality level from the security labels that a resource came with."""

from collections.abc import Iterable

from ehr.metadata.labels.systems import system_name
from policies.engine.terms import LEVELS

# v3-ActCode sensitivities that none of our categories covers. Its other codes say how to handle data, not what it is.
_OTHER_SENSITIVITIES = frozenset(
    {"GDIS", "SCA", "SICKLE", "SPI", "COGN", "DVD", "TBOO", "VIO", "DIA", "DRGIS", "PDS", "PHY", "PRS"}
    | {"DEMO", "DOB", "GENDER", "LIVARG", "MARST", "RACE", "REL"}
    | {"B", "EMPL", "LOCIS", "SSP", "ADOL", "CEL", "VIP", "EMP"}
)


def highest_level(labels: Iterable[object]) -> str | None:
    return max(filter(None, map(_level, labels)), key=LEVELS.index, default=None)


def _level(label: object) -> str | None:
    match label:
        case {"code": str(code), **rest} if "system" not in rest:
            return code if code in LEVELS else "R"
        case {"system": str(system), "code": str(code)}:
            system, code = system_name(system), code.strip().upper()
            if system == "confidentiality":
                return code if code in LEVELS else "R"
            if system == "actcode" and code in _OTHER_SENSITIVITIES:
                return "R"
    return None
