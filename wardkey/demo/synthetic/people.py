"""Draws a random person: who they are, who insures them, and which illnesses they will have."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from random import Random

from wardkey.demo.synthetic.hospital import FAMILY_DOCTOR, INSURERS, INTERNIST, PEDIATRICIAN, PHARMACIES, Doctor
from wardkey.demo.synthetic.knowledge import names, prevention
from wardkey.demo.synthetic.knowledge.acute import ACUTE
from wardkey.demo.synthetic.knowledge.care import Illness
from wardkey.demo.synthetic.knowledge.chronic import CHRONIC
from wardkey.demo.synthetic.knowledge.drugs import LISINOPRIL, Drug
from wardkey.demo.synthetic.knowledge.measures import COVID_TEST
from wardkey.demo.synthetic.knowledge.prevention import EX_SMOKER, NEVER_SMOKED, SMOKER, Allergy, Term
from wardkey.demo.synthetic.knowledge.sensitive import SENSITIVE

YEAR = 365.25
CHART_YEARS = 5
# The share of patients in each band of age, in years.
AGES = {(3, 18): 14, (18, 35): 21, (35, 50): 21, (50, 65): 23, (65, 80): 16, (80, 92): 5}


def years(count: float) -> timedelta:
    return timedelta(round(count * YEAR))


def weekday(day: date) -> date:
    """That day, or the Friday before it, as the clinics close at weekends."""
    return day - timedelta(max(0, day.weekday() - 4))


@dataclass(frozen=True)
class Numbers:
    id: str
    mrn: str
    ssn: str

    @classmethod
    def issue(cls, seed: int, index: int) -> "Numbers":
        """No two of a seed's first 48 million patients share a number.

        No SSN is issued in area 900 or above, and no taxpayer number there has a group below 50.
        """
        place = Random(f"{seed}").getrandbits(32) + index
        rest, serial = divmod(place * 15_485_863 % (100 * 49 * 9999), 9999)
        area, group = divmod(rest, 49)
        return cls(f"s{seed}-p{index}", f"LG{place % 10**8:08}", f"{900 + area}-{group + 1:02}-{serial + 1:04}")


@dataclass(frozen=True, eq=False)
class Course:
    """One person's bout of an illness, from the day of diagnosis."""

    illness: Illness
    onset: date
    severity: float = 1

    @property
    def end(self) -> date:
        return self.onset + timedelta(self.illness.lasts) if self.illness.lasts else date.max

    def covers(self, day: date) -> bool:
        return self.onset <= day < self.end


@dataclass(frozen=True)
class Cover:
    insurer: str
    start: date
    end: date = date.max  # the last day covered


@dataclass
class Person:
    numbers: Numbers
    given: str
    family: str
    sex: str
    born: date
    heritage: names.Heritage
    since: date  # when the chart begins
    bmi: float  # as an adult, today, untreated
    cover: list[Cover]
    smoking: Term = NEVER_SMOKED
    doctor: Doctor = FAMILY_DOCTOR
    pharmacy: str = PHARMACIES[0]
    street: str = "14 Orchard Way"
    town: tuple[str, str] = names.TOWNS[0]
    phone: str = "413-555-0100"
    mother: str | None = None  # a minor's, by given name
    courses: list[Course] = field(default_factory=list)
    allergies: tuple[Allergy, ...] = ()
    intolerant_of: tuple[Drug, ...] = ()
    check_up_days: int = 365
    referred_for: Course | None = None
    hides_care: bool = False  # pays for sensitive visits, to keep them from the insurer
    ssn_in_note: bool = False

    def age(self, day: date) -> float:
        return (day - self.born).days / YEAR

    def cover_on(self, day: date) -> Cover | None:
        return next((cover for cover in self.cover if cover.start <= day <= cover.end), None)


def draw_person(numbers: Numbers, rng: Random, today: date) -> Person:
    age = rng.uniform(*rng.choices(list(AGES), list(AGES.values()))[0])
    born = today - years(age)
    since = max(today - years(CHART_YEARS), born + years(2.05))
    sex = rng.choice(("female", "male"))
    heritage = rng.choices(names.HERITAGES, [heritage.share for heritage in names.HERITAGES])[0]
    person = Person(
        numbers,
        given=rng.choice((heritage.female if sex == "female" else heritage.male).split()),
        family=rng.choice(heritage.family.split()),
        sex=sex,
        born=born,
        heritage=heritage,
        since=since,
        bmi=min(17.5 + rng.lognormvariate(2.25, 0.42), 52),
        cover=_draw_cover(rng, since, today),
        smoking=NEVER_SMOKED if age < 23 else rng.choices((NEVER_SMOKED, EX_SMOKER, SMOKER), (62, age / 2, 15))[0],
        doctor=FAMILY_DOCTOR if rng.random() < 0.31 else PEDIATRICIAN if age < 18 else INTERNIST,
        pharmacy=rng.choice(PHARMACIES),
        street=f"{rng.randint(2, 480)} {rng.choice(names.STREETS)}",
        town=rng.choice(names.TOWNS),
        phone=f"{rng.choice((413, 508, 617, 978))}-555-01{rng.randrange(100):02}",
        mother=rng.choice(heritage.female.split()) if age < 18 else None,
        allergies=tuple(allergy for allergy in prevention.ALLERGIES if rng.random() < allergy.share),
        intolerant_of=(LISINOPRIL,) if rng.random() < 0.15 else (),
        hides_care=rng.random() < 0.15,
        ssn_in_note=rng.random() < 0.06,
    )
    for illness in (*CHRONIC, *ACUTE, *SENSITIVE):
        if course := _draw_course(illness, person, rng, today):
            person.courses.append(course)
    if age >= 18 and not any(course.illness in CHRONIC for course in person.courses):
        person.check_up_days = rng.randint(365, 600)
    referable = [course for course in person.courses if course.illness.referral]
    if referable and rng.random() < 0.45:
        person.referred_for = rng.choice(referable)
    return person


def _draw_cover(rng: Random, since: date, today: date) -> list[Cover]:
    first, second = rng.sample(INSURERS, 2)
    start = since - timedelta(rng.randint(10, 700))
    change = since + (today - since) * rng.uniform(0.2, 0.85)
    former = Cover(first, start, change - timedelta(1))
    kept, changed, lapsed = [Cover(first, start)], [former, Cover(second, change)], [former]
    return rng.choices((kept, changed, lapsed, []), (79, 14, 3, 4))[0]


def _draw_course(illness: Illness, person: Person, rng: Random, today: date) -> Course | None:
    risk = illness.risk
    onsets = {course.illness: course.onset for course in person.courses}
    if risk.sex not in (None, person.sex) or any(other in onsets for other in risk.never_with):
        return None

    # What lasts for life may be older than the chart. The margins leave room to move a date to a weekday.
    earliest = max(person.born + years(risk.ages[0]), person.since if illness.lasts else today - years(10))
    if risk.needs:
        earliest = max(earliest, onsets.get(risk.needs, today))
    if COVID_TEST in illness.tests:
        earliest = max(earliest, prevention.COVID_TESTS_BEGAN)
    latest = min(person.born + years(risk.ages[1]), today - timedelta(10))
    if (latest - earliest).days < 30:
        return None

    decades, extra_bmi = (person.age(today) - 45) / 10, (person.bmi - 27) / 5
    smoked = {NEVER_SMOKED: 0, EX_SMOKER: 0.5, SMOKER: 1}[person.smoking]
    chance = risk.chance * risk.per_decade**decades * risk.per_5_bmi**extra_bmi * risk.smoking**smoked
    if rng.random() > min(chance, 0.8):
        return None
    onset = earliest + timedelta(rng.randint(2, (latest - earliest).days))
    if illness.months and onset.month not in illness.months:
        return None
    if illness in ACUTE:
        if any(other in ACUTE and abs((onset - day).days) < 30 for other, day in onsets.items()):
            return None  # one at a time, or their effects would multiply
        frailty = 0.07 * decades + 0.05 * extra_bmi + 0.12 * smoked
        severity = min(max(rng.gauss(0.9 + frailty, 0.22), 0.4), 1.35)
    else:
        severity = rng.uniform(0.92, 1.1)
    return Course(illness, onset if illness.service.setting == "EMER" else weekday(onset), severity)
