"""Microbiology: which organism a susceptibility is of. Without it, "Ampicillin: resistant" could be about any."""

from collections.abc import Callable, Iterable

from ehr.fhir.codec import Resource
from ehr.importers.hl7v2.message import Segment

_SUSCEPTIBILITIES = frozenset({"S", "I", "R", "MS", "VS", "NS", "SDD"})
_CODED, _WORDED = ("CE", "CWE", "CNE"), ("ST", "TX")
_LONGEST_NAME = 100

Organisms = dict[tuple[str, str], str]  # by OBX-3 and OBX-4, or by OBX-4's first number alone


def by_result(segments: Iterable[Segment]) -> Organisms:
    return _organisms(segments, lambda obx: (obx[3].get(), obx[4].get()))


def by_number(segments: Iterable[Segment]) -> Organisms:
    return _organisms(segments, _isolate)


def named(observation: Resource, obx: Segment, obr: Segment, organisms: Callable[[], Organisms]) -> Resource:
    """Adds the organism to the text of the observation's code, which every list and page shows.

    OBR-26 names the culture's result. Senders that put all in one order give the two the same OBX-4 instead.
    """
    if not (_is_susceptibility(obx) and (obr[26] or obx[4])):
        return observation
    if parent := obr[26]:
        number = parent.get(2)
        organism = parent.get(3) or organisms().get((parent[1].get(), number)) or (number and f"isolate {number}")
    else:
        organism = organisms().get(_isolate(obx), "")
    code = observation["code"]
    words = code.get("text") or code["coding"][0]["code"]
    return observation | {"code": code | {"text": f"{words} ({organism[:_LONGEST_NAME]})"}} if organism else observation


def _organisms(segments: Iterable[Segment], key: Callable[[Segment], tuple[str, str]]) -> Organisms:
    """For each key, the first value that is coded, as an organism is and a count is not, or else the first text."""
    results = [one for one in segments if one.name == "OBX" and one[5] and not _is_susceptibility(one)][::-1]
    worded = {key(one): one[5].get() for one in results if one[2].code in _WORDED}
    return worded | {key(one): one[5].get(2) or one[5].get() for one in results if one[2].code in _CODED}


def _is_susceptibility(obx: Segment) -> bool:
    return obx[8].code in _SUSCEPTIBILITIES or (obx[2].code != "NM" and obx[5].code in _SUSCEPTIBILITIES)


def _isolate(obx: Segment) -> tuple[str, str]:
    return "", obx[4].get().partition(".")[0]
