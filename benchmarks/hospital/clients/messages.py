"""The HL7 v2 messages of the registration system and the laboratory."""

import time
from collections.abc import Mapping
from itertools import count

from benchmarks.hospital.clients.resources import MRN_SYSTEM
from benchmarks.hospital.model.medicine import Code, Measurement
from benchmarks.hospital.model.population import Person

AUTHORITY = f"GENERAL^{MRN_SYSTEM}^URI"
_CONTROL_IDS = count(1)


def adt(event: str, occurred: int, person: Person, visit: str, ward: str, attending: str) -> str:
    place = {2: "I", 3: f"{ward}^1^A", 7: f"{attending}^Attending", 19: visit}
    return _message(
        f"ADT^{event}", _segment("EVN", {2: _time(), 6: _time(occurred)}), _pid(person), _segment("PV1", place)
    )


def merge(survivor: Person, duplicate: Person) -> str:
    retired = _segment("MRG", {1: _number(duplicate)})
    return _message("ADT^A40", _segment("EVN", {2: _time()}), _pid(survivor), retired)


def result(person: Person, visit: str, order: str, panel: Code, results: Mapping[str, Measurement]) -> str:
    """A result has no identifier of its own, so its key goes in OBX-17, the method."""
    request = {1: "1", 3: order, 4: f"{panel.code}^{panel.display}^LN", 7: _time(), 22: _time(), 24: "LAB", 25: "F"}
    observations = (
        _segment(
            "OBX", {2: "NM", 3: f"{one.code}^{one.display}^LN", 5: str(one.high), 6: one.unit, 11: "F", 17: f"^{key}"}
        )
        for key, one in results.items()
    )
    return _message(
        "ORU^R01", _pid(person), _segment("PV1", {2: "I", 19: visit}), _segment("OBR", request), *observations
    )


def _message(type_: str, *segments: str) -> str:
    header = f"MSH|^~\\&|HIS|GENERAL|WARDKEY|GENERAL|{_time()}||{type_}|{next(_CONTROL_IDS)}|P|2.5.1"
    return "\r".join([header, *segments, ""])


def _pid(person: Person) -> str:
    name, born = f"{person.family}^{person.given}", f"{person.born:%Y%m%d}"
    return _segment(
        "PID", {3: _number(person), 5: name, 7: born, 8: person.sex[0].upper(), 13: person.phone, 19: person.ssn}
    )


def _number(person: Person) -> str:
    return f"{person.mrn}^^^GENERAL^MR"


def _segment(name: str, fields: Mapping[int, str]) -> str:
    return "|".join([name, *(fields.get(number, "") for number in range(1, max(fields) + 1))])


def _time(seconds: float | None = None) -> str:
    return time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(seconds))
