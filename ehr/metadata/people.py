"""Who a Patient record is about: the terms that find them, and when two records are plainly two people."""

import re
from collections.abc import Iterable

from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text, texts
from ehr.fhir.identifiers import bare, folded, secrecy
from ehr.metadata.records import Person

# A name is found by its first letters. Fewer would match too many to be of use, and more would tell the index more.
SHORTEST_PREFIX, LONGEST_PREFIX = 3, 8

# What hospitals enter for a newborn who has no name yet, or for someone who can't give theirs.
_PLACEHOLDERS = re.compile(
    r"trauma\w*|unknown\w*|unk|unidentified|anonymous|noname|doe|disaster|baby\w*|newborn|infant|boy|girl|bb|bg|twin"
    r"|male|female"
)
_PLACEHOLDER_BIRTHS = ("1900", "1901", "18")


def name_words(patient: Resource) -> set[str]:
    return _words(part for path in ("name.given", "name.family", "name.text") for part in texts(patient, path))


def identifier_values(patient: Resource) -> set[str]:
    return {bare(value) for value in texts(patient, "identifier.value")} - {""}


def name_term(word: str) -> str:
    return f"name:{word[:LONGEST_PREFIX]}"


def person_of(patient: Resource, earlier: Person | None) -> Person:
    birth = text(patient, "birthDate")
    terms = {
        name_term(word[:length])
        for word in name_words(patient)
        for length in range(SHORTEST_PREFIX, LONGEST_PREFIX + 1)
    }
    terms |= {f"identifier:{value}" for value in identifier_values(patient)}
    if birth:
        terms.add(f"born:{birth}")
    secrets = {
        (field, bare(str(value)))
        for identifier in elements(patient, "identifier") + elements(patient, "extension.valueIdentifier")
        if (field := secrecy(identifier)) and type(value := identifier.get("value")) in (str, int)
    }
    return Person(
        birth=birth,
        given=frozenset(_words(texts(patient, "name.given"))),
        family=frozenset(_words(texts(patient, "name.family"))),
        terms=frozenset(terms),
        secrets=frozenset(secrets) | (earlier.secrets if earlier else frozenset()),
    )


def differences(stored: Person, arriving: Person) -> list[str]:
    """The traits in which the two records disagree. One can be a correction or a marriage; two mean someone else."""
    traits = {
        "given name": (stored.given, arriving.given),
        "family name": (stored.family, arriving.family),
        "national ids": (stored.secrets, arriving.secrets),
    }
    found = [name for name, (old, new) in traits.items() if old and new and not old & new]
    # A date that gains its month or day is the same date.
    if not (stored.birth.startswith(arriving.birth) or arriving.birth.startswith(stored.birth)):
        found.insert(0, "birth date")
    return found


def is_provisional(person: Person) -> bool:
    """Whether the name or the birth date is of the sort that stands in until the real one is known."""
    names = person.given | person.family
    return not names or any(map(_PLACEHOLDERS.fullmatch, names)) or person.birth.startswith(_PLACEHOLDER_BIRTHS)


def record_numbers(patient: Resource) -> set[str]:
    """Its identifiers that have a system and are no national id, each as SYSTEM|VALUE."""
    ordinary = (one for one in elements(patient, "identifier") if not secrecy(one))
    pairs = ((text(one, "system"), text(one, "value")) for one in ordinary)
    return {f"{system}|{value}" for system, value in pairs if system and value}


def _words(parts: Iterable[str]) -> set[str]:
    return {word for part in parts for word in folded(part)}
