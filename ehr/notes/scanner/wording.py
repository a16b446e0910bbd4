"""Finds the categories that a sentence names outright."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

from ehr.metadata.labels import Vocabulary
from ehr.metadata.labels.marks import named
from ehr.metadata.labels.phrases import PhraseBook, parse
from ehr.metadata.labels.systems import Role
from ehr.notes.scanner.routine import word_set

_NUMBERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "ten": 10, "twelve": 12}
# An encoder can't count, so how much someone drinks is read here.
_DRINKING = re.compile(
    rf"(?<!<)\b(?P<count>\d{{1,3}}|{'|'.join(_NUMBERS)})\W{{0,3}}(?:(?:alcoholic|mixed|standard|pack of) )?"
    r"(?P<of>beers?|drinks|beverages|(?:glasses|cans|pints|bottles|shots) of (?:wine|beer|lager|cider|whiske?y|vodka)"
    r"|units?|U)\b\W{0,3}(?:a |per |each |every )?(?P<per>day|daily|night|evening|week|wk)",
    re.IGNORECASE,
)
_ALCOHOL = re.compile(r"alcohol|etoh|drinks|beer|wine|lager|cider|whisk|vodka", re.IGNORECASE)
_MANY_A_WEEK = 14
_MEDICINES = re.compile(r"medic(?:ation|ine)s?\b|\b(?:meds|DHx?|Rx|drug history)\b", re.IGNORECASE)
_DIAGNOSES = re.compile(r"diagnos[ie]s|medical history|problem list|impression|\b(?:PMHx?|imp|DD?x)\b", re.IGNORECASE)
_DOSE = re.compile(r"\d ?(?:mg|mcg|day pack)\b|\b(?:tablets?|pills?)\b", re.IGNORECASE)
_MOST_WORDS_IN_A_NAME = 10
_OBSTETRIC = re.compile(r"\bG ?\d{1,2},? ?P ?\d|\bD ?& ?C\b")
_FOREIGN = word_set("""el la los las que del con por para una sin tiene paciente le les des une est avec dans
    pour sans et il elle der das und mit ist nicht bei von eine keine seit di che non della sono com não uma
    em het een van niet voor och att är med på nie się jest""")


@cache
def _book(part: str) -> PhraseBook:
    listed = tomllib.loads((files(__package__) / "words.toml").read_text("utf-8"))
    return PhraseBook(phrase for category, own in listed.items() for phrase in parse(own[part], category, "label"))


def role_under(heading: str) -> Role:
    """What the entries under a heading are the names of."""
    return "medicine" if _MEDICINES.search(heading) else "diagnosis" if _DIAGNOSES.search(heading) else ""


def named_in(words: str, role: Role = "") -> frozenset[str]:
    """Returns the categories that the words name.

    A short abbreviation, or a brand that is also a first name, counts only in a list of medicines or diagnoses.
    """
    role = "" if len(words.split()) > _MOST_WORDS_IN_A_NAME else "medicine" if _DOSE.search(words) else role
    found = Vocabulary.starter().in_text(words, role) | named(_book("words").find(words))
    if _OBSTETRIC.search(words):
        found |= {"SEX"}
    return found | {"ETH"} if _ALCOHOL.search(words) and any(map(_is_heavy, _DRINKING.finditer(words))) else found


def named_in_heading(words: str) -> frozenset[str]:
    return named_in(words) | named(_book("headings").find(words))


def _is_heavy(drinking: re.Match[str]) -> bool:
    count = _NUMBERS.get(drinking["count"].lower()) or int(drinking["count"])
    return count * (1 if drinking["per"].lower() in ("week", "wk") else 7) >= _MANY_A_WEEK


def is_english(text: str) -> bool:
    """Guesses whether the text is English. The scanner knows no other language, and would call such a note clear."""
    words = re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", text))
    odd = [word for word in words if word in _FOREIGN or not word.isascii()]
    if odd and len(odd) >= len(words) / 2:
        return False
    foreign = [word for word in odd if not word.istitle()]  # the others may be names
    return len(foreign) <= 0.1 * len(words) or len(set(foreign)) < 3
