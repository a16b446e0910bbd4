"""The invented hospital's own systems: who lies in which bed, and the HL7 v2 messages that say so."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from random import Random
from typing import NamedTuple, Self

from msgspec import Struct

from wardkey.demo.synthetic.fhir.elements import SITE
from wardkey.demo.synthetic.hospital import WARDS
from wardkey.demo.synthetic.knowledge import measures
from wardkey.demo.synthetic.knowledge.measures import Measure
from wardkey.demo.synthetic.population import Chart

ADT, LAB = "adt", "lab"  # the feeds' names
ROUND = 6  # messages, among which each kind occurs

_BEDS, _MOST_PEOPLE = 15, 60
_PANELS = (measures.BLOOD_COUNT, measures.LIVER_PANEL, measures.CRP_TEST)


class Message(NamedTuple):
    feed: str
    data: bytes


class Person(Struct, frozen=True):
    number: str
    family: str
    given: str
    born: date
    sex: str


class Stay(Struct):
    person: Person
    visit: int
    ward: str
    admitted: datetime
    is_long: bool = False  # then it is neither moved nor ended


class Inpatients(Struct):
    """Each method that returns a message has already acted on it. A message depends only on those before it."""

    at_home: list[Person]  # the next to be admitted comes first
    stays: list[Stay] = []
    sent: int = 0
    turn: int = 0

    @classmethod
    def among(cls, charts: Iterable[Chart], today: date) -> Self:
        """Takes adults, and leaves out the people of the stories, whose carers the tour relies on."""
        people = (_person(chart) for chart in charts if not chart.story)
        return cls([one for one in people if one.born < today - timedelta(18 * 366)][:_MOST_PEOPLE])

    def has_empty_beds(self) -> bool:
        """It leaves one bed free, and one person at home, for the next admission."""
        return len(self.stays) < _BEDS - 1 and len(self.at_home) > 1

    def keep_long_stays(self) -> list[Stay]:
        kept = list({one.ward: one for one in reversed(self.stays)}.values())
        for stay in kept:
            stay.is_long = True
        return kept

    def next_message(self, now: datetime) -> Message | None:
        """None if nobody is there for this turn's event, as in a demo of very few patients."""
        self.turn += 1
        events = (self._result, self.admission, self._result, self._transfer, self._result, self._discharge)
        return events[self.turn % ROUND](now)

    def admission(self, now: datetime) -> Message | None:
        if not self.at_home or len(self.stays) >= _BEDS:
            return None
        self.stays.append(stay := Stay(self.at_home.pop(0), self.sent + 1, self._emptiest(WARDS), now))
        return self._adt("A01", stay, now)

    def _transfer(self, now: datetime) -> Message | None:
        movable, filled = [one for one in self.stays if not one.is_long], self._filled()
        if not movable:
            return None
        stay = max(reversed(movable), key=lambda one: filled[one.ward])  # the fullest ward's latest arrival
        stay.ward = self._emptiest(one for one in WARDS if one != stay.ward)
        return self._adt("A02", stay, now)

    def _discharge(self, now: datetime) -> Message | None:
        if not (stay := next((one for one in self.stays if not one.is_long), None)):
            return None
        self.stays.remove(stay)
        self.at_home.append(stay.person)
        return self._adt("A03", stay, now)

    def _result(self, now: datetime) -> Message | None:
        if not self.stays:
            return None
        random = Random(self.sent)
        stay, panel = random.choice(self.stays), random.choice(_PANELS)
        order = {
            1: "1",
            3: f"L{self.sent}",
            4: f"{panel.loinc}^{panel.name}^LN",
            7: _time(now),
            22: _time(now),
            25: "F",
        }
        members = (one for one in panel.members if isinstance(one, Measure))
        results = [_observation(number, one, stay.person, random) for number, one in enumerate(members, 1)]
        return self._message(LAB, "ORU^R01", now, _patient(stay), _visit(stay), _segment("OBR", order), *results)

    def _emptiest(self, wards: Iterable[str]) -> str:
        return min(wards, key=self._filled().__getitem__)

    def _filled(self) -> Counter[str]:
        return Counter(one.ward for one in self.stays)

    def _adt(self, event: str, stay: Stay, now: datetime) -> Message:
        visit = _visit(stay, left=_time(now) if event == "A03" else "")
        return self._message(ADT, f"ADT^{event}", now, f"EVN|{event}|{_time(now)}", _patient(stay), visit)

    def _message(self, feed: str, type_: str, now: datetime, *segments: str) -> Message:
        self.sent += 1
        # The processing id T says that this is training data.
        header = f"MSH|^~\\&|{feed.upper()}|LARKHAVEN|WARDKEY|LARKHAVEN|{_time(now)}||{type_}|{self.sent}|T|2.5.1"
        return Message(feed, "".join(f"{one}\r" for one in (header, *segments)).encode())


def is_accepted(acknowledgement: bytes) -> bool:
    return b"\rMSA|AA|" in acknowledgement


def _person(chart: Chart) -> Person:
    [name], born = chart.person["name"], date.fromisoformat(chart.person["birthDate"])
    return Person(chart.record_number, name["family"], name["given"][0], born, chart.person["gender"][0].upper())


def _patient(stay: Stay) -> str:
    """The number's system is the one in the imported chart, so the message joins that chart."""
    person = stay.person
    number, name = f"{person.number}^^^LARKHAVEN&{SITE}/mrn&URI^MR", f"{person.family}^{person.given}^^^^^L"
    return _segment("PID", {1: "1", 3: number, 5: name, 7: f"{person.born:%Y%m%d}", 8: person.sex})


def _visit(stay: Stay, left: str = "") -> str:
    return _segment("PV1", {1: "1", 2: "I", 3: stay.ward, 19: f"V{stay.visit}", 44: _time(stay.admitted), 45: left})


def _observation(number: int, measure: Measure, person: Person, random: Random) -> str:
    scale = measure.male if person.sex == "M" else 1
    low, high = (measure.low or 0) * scale, (measure.high or 0) * scale
    value = random.lognormvariate(0, 1.5 * measure.spread) * measure.typical * scale  # the ill vary more
    shown, lowest, highest = (f"{one:.{measure.places}f}" for one in (value, low, high))
    flag = "L" if float(shown) < float(lowest) else "H" if float(shown) > float(highest) else "N"
    test, unit = f"{measure.loinc}^{measure.name}^LN", f"{measure.unit}^^UCUM"
    return _segment(
        "OBX", {1: str(number), 2: "NM", 3: test, 5: shown, 6: unit, 7: f"{lowest}-{highest}", 8: flag, 11: "F"}
    )


def _segment(name: str, fields: dict[int, str]) -> str:
    return "|".join([name, *(fields.get(number, "") for number in range(1, max(fields) + 1))])


def _time(moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S%z}"
