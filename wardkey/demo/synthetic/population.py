"""The hospital's patients, one chart at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from random import Random

from ehr.fhir.codec import Resource
from wardkey.demo.synthetic.fhir.chart import bundle
from wardkey.demo.synthetic.people import Numbers, draw_person
from wardkey.demo.synthetic.simulation import simulate
from wardkey.demo.synthetic.stories import STORIES


@dataclass(frozen=True)
class Chart:
    bundle: Resource  # a collection, with the Patient first
    patient: str  # the Patient's id in the bundle
    doctors: tuple[str, ...]  # Practitioner ids: their own doctor, then each other who has seen them
    referred: bool  # to the partner hospital
    story: str | None

    @property
    def person(self) -> Resource:
        patient: Resource = self.bundle["entry"][0]["resource"]
        return patient

    @property
    def record_number(self) -> str:
        return str(self.person["identifier"][0]["value"])


def charts(count: int = 200, *, seed: int = 0, today: date) -> Iterator[Chart]:
    """The five stories, then people drawn at random. A chart depends only on its position, the seed and the day."""
    if count < 0:
        raise ValueError(f"count must be 0 or more, not {count}")
    return (_chart(index, seed, today) for index in range(count))


def _chart(index: int, seed: int, today: date) -> Chart:
    numbers = Numbers.issue(seed, index)
    story = None
    if index < len(STORIES):
        story, cast = STORIES[index]
        rng = Random(story)  # not the seed, so that a story runs the same way in every hospital
        person = cast(numbers, today)
    else:
        rng = Random(numbers.id)
        person = draw_person(numbers, rng, today)
    history = simulate(person, rng, today)
    doctors = dict.fromkeys([person.doctor.id, *(visit.doctor.id for visit in history.visits)])
    return Chart(bundle(history), numbers.id, tuple(doctors), history.referral is not None, story)
