"""The demo's hospital while it is built: its charts, its wards and its users."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from django.utils.timezone import localdate

from ehr.consent.proxies import Terms, invite_proxy
from ehr.fhir.codec import Resource
from ehr.gate.lookups import practitioner_id
from ehr.importers.importer import DEFAULT_SOURCE
from policies.accounts.invitations import redeem
from policies.accounts.users import add_account, new_password
from policies.actors import Actor, operator
from policies.models import Account
from policies.wards.relationships import relate
from policies.wards.wards import name_ward
from wardkey.demo.home import Cast, SignIn
from wardkey.demo.live.rota import NURSES
from wardkey.demo.synthetic import DOCTORS, INSURERS, PARTNER, PHARMACIES, WARDS, Chart

# User name, role, full name, organisation.
_STAFF = (
    ("nurse", "nurse", "Tomas Reyes", None),
    ("reception", "reception", "Priya Nair", None),
    ("billing", "billing", "Owen Fitch", None),
    ("laboratory", "laboratory", "Nadia Karimi", None),
    ("radiology", "radiology", "Felix Amundsen", None),
    ("dispensary", "hospital-pharmacist", "Chloe Barros", None),
    ("records", "medical-records", "Victor Hale", None),
    ("pharmacist", "pharmacist", "Hana Sato", PHARMACIES[0]),
    ("pharmacist2", "pharmacist", "Marek Dvorak", PHARMACIES[1]),
    ("insurer", "insurer", "Grace Whitlock", INSURERS[0]),
    ("insurer2", "insurer", "Ivan Petrov", INSURERS[1]),
    ("partner", "partner", "Dr. Leila Mansour", PARTNER),
    ("officer", "privacy-officer", "Ruth Adeyemi", None),
    ("officer2", "privacy-officer", "Paul Verhoeven", None),
    ("verifier", "verifier", "Sam Okafor", None),
    ("researcher", "researcher", "Mei Tanaka", None),
    ("admin", "admin", "Alex Brandt", None),
)
_WARDS_OF = {"nurse": ["4W"], "doctor2": list(WARDS)}
_PATIENTS = {"showcase": "patient", "teenager": "teenager"}  # a story, and its patient's user name


class Hospital:
    def __init__(self, charts: Mapping[str, Chart]) -> None:
        """Opens the wards and the accounts. `charts` are by their id in Wardkey."""
        self.charts = charts
        self.stories = {chart.story: id_ for id_, chart in charts.items() if chart.story}
        self.by_number = {chart.record_number: id_ for id_, chart in charts.items()}
        self.users: dict[str, Account] = {}
        self.doctors: dict[str, list[str]] = {}  # each one's patients, by user name
        self.cast = Cast(new_password(), [])
        for code, name in WARDS.items():
            name_ward(by=operator(), code=code, name=name)
        self._hire()
        self._enrol()

    def actor(self, user: str) -> Actor:
        return Actor(self.users[user].id, "demo")

    def patient_of(self, story: str) -> Resource:
        return self.charts[self.stories[story]].person

    def _hire(self) -> None:
        for number, doctor in enumerate(DOCTORS, 1):
            user, name = f"doctor{number if number > 1 else ''}", f"Dr. {doctor.name}"
            practitioner = practitioner_id(DEFAULT_SOURCE, doctor.id) or ""
            self._add(user, "doctor", name, doctor.specialty, practitioner=practitioner)
            self.doctors[user] = [id_ for id_, chart in self.charts.items() if doctor.id in chart.doctors]
            self._relate(user, self.doctors[user])
        for user, role, name, organisation in _STAFF:
            self._add(user, role, name, organisation or "", organisation=organisation)
        for nurse in NURSES:  # they fill the rota, and are not among the printed sign-ins
            self.users[nurse.user] = add_account(
                by=operator(), username=nurse.user, role="nurse", name=nurse.name, wards=[nurse.ward]
            )
        self._relate("nurse", self.doctors["doctor"])
        self._relate("partner", [id_ for id_, chart in self.charts.items() if chart.referred])

    def _enrol(self) -> None:
        """Two patients, and as a proxy the teenager's mother, to whom no sensitive category is opened."""
        for story, user in _PATIENTS.items():
            [name, *_] = self.patient_of(story)["name"]
            self._add(user, "patient", f"{name['given'][0]} {name['family']}", "", patient=self.stories[story])
        mother, terms = "Claire Hartley", Terms(until=localdate() + timedelta(365))
        invited = invite_proxy(by=self.actor("teenager"), patient=self.stories["teenager"], name=mother, terms=terms)
        proxy = self.users["proxy"] = redeem(code=invited.code, username="proxy", password=self.cast.password)
        self.cast.sign_ins.append(SignIn("proxy", "proxy", f"{mother}, the teenager's mother"))
        # All share one password, which is kept in the demo's home alone. Hashing it once saves seconds.
        Account.objects.filter(username__in=self.users).update(password=proxy.password)

    def _add(self, user: str, role: str, name: str, note: str, **options: Any) -> None:
        wards = _WARDS_OF.get(user, ())
        self.users[user] = add_account(by=operator(), username=user, role=role, name=name, wards=wards, **options)
        self.cast.sign_ins.append(SignIn(user, role, f"{name}, {note}" if note else name))

    def _relate(self, user: str, patients: Sequence[str]) -> None:
        if patients:
            relate(by=operator(), account=self.users[user], patients=patients)
