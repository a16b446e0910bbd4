"""A synthetic ward, with the people and records that the published Consents cite, on which the real engine decides."""

from dataclasses import dataclass
from datetime import UTC

import msgspec

from ehr.fhir.dates import span
from ehr.metadata.labels import CATEGORIES
from ehr.provisions import codes
from ehr.provisions.selectors import Selectors
from ehr.provisions.translation import translate
from policies.engine import RecordClass, Request, decide, default_policy
from policies.engine.terms import ADDRESSED


@dataclass(frozen=True)
class Record:
    id: str
    type: str
    kind: str = "clinical"
    when: str | None = None
    label: str = "N"
    encounters: tuple = ()
    authors: tuple = ()
    cites: tuple = ()

    @property
    def dates(self):
        return span(self.when) if self.when else None

    @property
    def cited_by(self):
        return [other.id for other in CHART if self.id in other.cites]


VISIT, LATER = ("ex-encounter",), ("later-visit",)
BY_EXAMPLE = ("user:ex-practitioner",)
CHART = (
    Record("ex-patient", "Patient", "identity"),
    Record("ex-encounter", "Encounter", when="2022-03-04", encounters=VISIT, cites=("ex-patient", "reason")),
    Record("reason", "Condition", when="2021-12-31"),
    Record("ex-weight", "Observation", when="2022-01-01", encounters=VISIT, authors=BY_EXAMPLE),
    Record("ex-weight-2", "Observation", when="2022-12-31T23:59:59Z"),
    Record("ex-bloodPressure", "Observation", when="2022-03-04", encounters=VISIT),
    Record("ex-bloodSugar", "Observation", when="2023-01-01", authors=BY_EXAMPLE),
    Record("ex-alcoholUse", "Observation", when="2022-03-04", label="ETH", encounters=VISIT),
    Record("later-visit", "Encounter", when="2023-06-01", encounters=LATER, cites=("ex-patient",)),
    Record("stitches", "Procedure", when="2023-06-01", encounters=LATER),
    Record("undated", "Condition"),
    Record("depression", "Condition", when="2020", label="PSY"),
    Record("assault", "Condition", when="2020", label="SDV"),
    Record("hiv", "Condition", when="2020", label="HIV"),
    Record("pill", "MedicationRequest", "medicine", when="2020", label="SEX"),
    Record("sealed", "Condition", when="2020", label="V"),
    Record("visit-bill", "Claim", "claim", when="2022-03-04", encounters=VISIT),
    Record("stitches-bill", "Claim", "claim", when="2023-06-01", cites=("stitches",)),
    Record("hiv-bill", "Claim", "claim", when="2020", label="HIV"),
)
IDENTITY = {"ex-patient"}
EVERYTHING = {record.id for record in CHART}
CLAIMS = {record.id for record in CHART if record.kind == "claim"}
CLINICAL = EVERYTHING - CLAIMS  # what a doctor sees where there is no consent
NORMAL = {record.id for record in CHART if record.label == "N"}


@dataclass(frozen=True)
class Person:
    name: str
    role: str
    ties: tuple
    memberships: tuple = ()

    @property
    def handles(self):
        return frozenset({f"user:{self.name}", f"role:{self.role}", *self.memberships})


DOCTOR = Person("doctor", "doctor", ("staff", "care"), ("org:home",))
EXAMPLE = Person("ex-practitioner", "doctor", ("staff", "care"), ("org:home",))
STRANGER = Person("stranger", "doctor", ("staff", "emergency"), ("org:home",))
PRIVILEGED = Person("privileged", "doctor", ("staff", "emergency"), ("org:home", "group:ex-privilegedUsers"))
PARTNER = Person("partner", "partner", ("referral",), ("org:f001",))
INSURER = Person("insurer", "insurer", ("member",), ("org:acme",))
BILLING = Person("billing", "billing", ("staff",), ("org:home",))
RESEARCHER = Person("researcher", "researcher", ("staff",), ("org:home",))
PROXY = Person("proxy", "proxy", ("proxy",))
PATIENT = Person("patient", "patient", ("self",))

DIRECTORY = {
    "Practitioner/ex-practitioner": "user:ex-practitioner",
    "Practitioner/f204": "user:f204",
    "Practitioner/13": "user:13",
    "Group/ex-privilegedUsers": "group:ex-privilegedUsers",
    "Organization/ex-org-researcher": "org:ex-org-researcher",
    "Organization/f001": "org:f001",
}


class Ward:
    zone = UTC

    def token(self, category):
        return f"c{(CATEGORIES.index(category) + 2) % 5}"

    def recipients(self, reference):
        identifier = reference.get("identifier", {})
        if identifier.get("system") == codes.RECIPIENT:
            return frozenset({identifier["value"]})
        return frozenset(filter(None, [DIRECTORY.get(reference.get("reference"))]))

    authors = recipients

    def record(self, reference):
        kind, _, id = reference.get("reference", "").partition("/")
        return id if id and kind in codes.RECORD_TYPES else None


def policy(**changes):
    return msgspec.structs.replace(default_policy(), **changes)


def seen(person, *consents, purpose=None, action=None, on="2024-05-01", under=None):
    """The ids of the records that the engine permits to this person under these consents."""
    ward, under = Ward(), under or default_policy()
    provisions, selectors = [], {}
    for number, consent in enumerate(consents):
        if translation := translate(consent, name=f"k{number}", context=ward):
            selectors |= translation.selectors
            if in_force := translation.provision.at(span(on)[0]):
                provisions.append((f"k{number}", in_force))
    request = Request(
        role=person.role,
        handles=person.handles,
        purpose=purpose or ("BTG" if "emergency" in person.ties else under.roles[person.role].purposes[0]),
        action=action or ("aggregate" if person.role == "researcher" else "read"),
        ties=frozenset(person.ties),
        consents=tuple(provisions),
    )

    def permitted(record):
        matched = Selectors(selectors).matched(record) | {ADDRESSED}
        label = ward.token(record.label) if record.label in CATEGORIES else record.label
        return decide(under, request, RecordClass(record.kind, label, frozenset(matched))).permit

    return {record.id for record in CHART if permitted(record)}
