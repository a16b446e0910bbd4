"""Parses the search in a conditional create, update or delete, for the import and the API."""

from typing import NamedTuple
from urllib.parse import parse_qsl, quote

_OF_THE_PATIENT = ("patient", "subject", "beneficiary")


class Condition(NamedTuple):
    pairs: list[tuple[str, str]]  # all of it, in a fixed order
    search: str  # as a conditional reference, if it is by one `identifier` and at most by patient besides
    id: str  # if it is by `_id` likewise
    patient: str  # the reference to the patient that it names

    @property
    def apart_from_the_patient(self) -> list[tuple[str, str]]:
        return [pair for pair in self.pairs if pair[0] not in _OF_THE_PATIENT]


def condition_of(name: str, query: str) -> Condition:
    """`query` may begin with the type or a whole URL, as some clients send it."""
    head, mark, rest = query.partition("?")
    given = parse_qsl(rest if mark and "=" not in head else query, keep_blank_values=True)
    pairs = sorted((key, value) for key, value in given if key not in ("_format", "_pretty"))
    patient = next((value for key, value in pairs if key in _OF_THE_PATIENT), "")
    match [pair for pair in pairs if pair[0] not in _OF_THE_PATIENT]:
        case [("identifier", token)] if token.rpartition("|")[2] and "," not in token:
            return Condition(pairs, f"{name}?identifier={quote(token, safe=':/|')}", "", patient)
        case [("_id", id_)] if id_ and "," not in id_:
            return Condition(pairs, "", id_, patient)
    return Condition(pairs, "", "", patient)
