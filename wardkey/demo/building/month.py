"""The demo's last month, day by day: admissions, ward rounds, refusals, and the occasions that fall on each day."""

from contextlib import suppress
from datetime import date, datetime, time
from random import Random

from django.utils.timezone import get_default_timezone, localtime

from audit import sequencer
from ehr import gate
from ehr.importers.hl7v2.receiving import Receiver
from ehr.importers.hl7v2.senders import Sender
from ehr.oversight.alerts.screening import screen_log
from policies.actors import operator
from wardkey.demo.building.backdating import PastClock
from wardkey.demo.building.hospital import Hospital
from wardkey.demo.building.occasions import CALENDAR
from wardkey.demo.home import DemoError
from wardkey.demo.live import feeds, rota
from wardkey.demo.synthetic.inpatients import Inpatients, Message, is_accepted

DAYS = 30


class Month:
    def __init__(self, hospital: Hospital) -> None:
        self._hospital, self._random = hospital, Random(0)
        self._inpatients = Inpatients.among(hospital.charts.values(), localtime().date())
        self._receivers = {one.name: Receiver(one, Sender.of(one)) for one in feeds.add_feeds()}

    def play_day(self, clock: PastClock, day: date, days_ago: int) -> None:
        def skip_to(hour: int) -> None:
            clock.skip_to(datetime.combine(day, time(hour, self._random.randrange(60)), get_default_timezone()))

        skip_to(8)
        if (DAYS - days_ago) % rota.DAYS_AHEAD == 0:
            rota.plan_shifts()
        while self._inpatients.has_empty_beds():
            self._receive(self._inpatients.admission(localtime()))
        skip_to(9)
        self._do_ward_rounds()
        skip_to(11)
        if day.weekday() < 5:
            self._hold_clinics()
        for occasion in CALENDAR.get(days_ago, ()):
            occasion(self._hospital)
        skip_to(14)
        for _ in range(2):
            self._receive(self._inpatients.next_message(localtime()))
        if days_ago % 3 == 0:
            self._be_refused()
        sequencer.sequence()

    def keep_long_stays(self) -> list[str]:
        """Returns the charts of the patients whom the feed will leave where they are, one on each ward."""
        return [self._hospital.by_number[one.person.number] for one in self._inpatients.keep_long_stays()]

    def end(self) -> None:
        """Raises the month's alerts, and leaves the inpatients to the live feeds."""
        sequencer.sequence()
        screen_log(operator(), lambda done, total: None)
        feeds.save(self._inpatients)

    def _receive(self, message: Message | None) -> None:
        """As the listener does, which is not running yet."""
        if message and not is_accepted(answer := self._receivers[message.feed].receive(message.data)):
            raise DemoError(f"the demo's own HL7 message was refused: {answer.decode()!r}")

    def _do_ward_rounds(self) -> None:
        for nurse in (one for one in rota.NURSES if not one.at_night):
            for patient in self._some(self._on_ward(nurse.ward), self._random.randint(1, 2)):
                self._open(nurse.user, patient)

    def _hold_clinics(self) -> None:
        for doctor in self._some(list(self._hospital.doctors), 2):
            # The first few come again and again, as people with long illnesses do.
            for patient in self._some(self._hospital.doctors[doctor][:5], 2):
                self._open(doctor, patient)

    def _be_refused(self) -> None:
        """A night nurse tries a chart by day, and a doctor tries one of a colleague's."""
        nurse = self._random.choice([one for one in rota.NURSES if one.at_night])
        strangers = [one for one in self._hospital.charts if one not in self._hospital.doctors["doctor5"]]
        for user, patients in ((nurse.user, self._on_ward(nurse.ward)), ("doctor5", strangers[5:])):
            for patient in self._some(patients, 1):
                with suppress(gate.Refused):
                    self._open(user, patient)

    def _on_ward(self, ward: str) -> list[str]:
        return [self._hospital.by_number[one.person.number] for one in self._inpatients.stays if one.ward == ward]

    def _some(self, choices: list[str], most: int) -> list[str]:
        return self._random.sample(choices, min(most, len(choices)))

    def _open(self, user: str, patient: str) -> None:
        gate.read(self._hospital.actor(user), gate.Search(patient, ["Condition", "AllergyIntolerance"]))
