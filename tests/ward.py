"""Synthetic patients, records, users and consents, made through the real gate. Needs the `db` fixture.

    chart = admit(encounter("visit"), condition("hiv", HIV, encounter=ref("Encounter/visit")), claim("bill"))
    doctor = user("doctor", chart)
    consent(chart, "deny", categories=("HIV",))
    assert seen(doctor, chart) == {"p", "visit"}

A record's first argument is its key, and keywords add or replace its elements. The Patient's key is "p".
"""

import base64
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, date
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import parse_qsl

import msgspec

from audit.models import Event as Row
from ehr import gate
from ehr.consent.drafting import Draft, Named, build
from ehr.fhir import search
from ehr.fhir.codec import encode
from ehr.gate import ChartChanges
from ehr.gate.store.records import RecordStore
from ehr.metadata.columns import KIND
from ehr.metadata.ids import new_patient_id, owner_of
from ehr.metadata.submissions import Submission
from ehr.oversight.explanations.previews import Preview
from policies import clock, ledger
from policies.accounts.organisations import introduce_all
from policies.accounts.users import add_account
from policies.actors import Actor, operator
from policies.engine.events import Event, RelationshipSet
from policies.models import Account
from policies.wards.relationships import relate
from privacy.models import DataKey
from tests.marks import plain

SSN, PASSPORT, CHARGE = "999-41-7258", "X73920158X", Decimal("431.40")
SSN_SYSTEM = "http://hl7.org/fhir/sid/us-ssn"
INSURER, PHARMACY, PARTNER = "Acme Health", "Corner Pharmacy", "Riverside Clinic"
SIGNED = date(2024, 1, 2)
_YEAR = 365 * 86_400_000


def concept(system, code, display):
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def snomed(code, display):
    return concept("http://snomed.info/sct", code, display)


ASTHMA = snomed("195967001", "Asthma")
HIV = snomed("86406008", "Human immunodeficiency virus infection")
DEPRESSION = snomed("370143000", "Major depressive disorder")
PREGNANCY = snomed("72892002", "Normal pregnancy")
ALCOHOLISM = snomed("7200002", "Alcoholism")
ABUSE = snomed("706893006", "Victim of intimate partner abuse")
SENSITIVE = {"HIV": HIV, "PSY": DEPRESSION, "SEX": PREGNANCY, "ETH": ALCOHOLISM, "SDV": ABUSE}
ALBUTEROL = concept("http://www.nlm.nih.gov/research/umls/rxnorm", "245314", "Albuterol 5 MG/ML Inhalation Solution")
DOLUTEGRAVIR = concept("http://www.nlm.nih.gov/research/umls/rxnorm", "1433873", "Dolutegravir 50 MG Oral Tablet")


def ref(target, **more):
    return {"reference": target, **more}


def resource(name, key, /, **elements):
    """An element that is None is left out."""
    return {"resourceType": name, "id": key} | {name: value for name, value in elements.items() if value is not None}


def record(name, key, /, **elements):
    """Any record that names its patient as `subject`."""
    return resource(name, key, **{"subject": ref("Patient/p")} | elements)


def patient(key="p", given="Odalys", family="Quennell", ssn=SSN, **more):
    passport = {"type": concept("http://terminology.hl7.org/CodeSystem/v2-0203", "PPN", "Passport"), "value": PASSPORT}
    own = {
        "identifier": [{"system": "urn:mrn", "value": f"MRN-{key}"}, {"system": SSN_SYSTEM, "value": ssn}, passport],
        "name": [{"use": "official", "family": family, "given": [given]}],
        "gender": "female",
        "birthDate": "1980-02-29",
        "telecom": [{"system": "phone", "value": "555-0142"}],
        "address": [{"line": ["12 Larkspur Row"], "city": "Springfield"}],
    }
    return resource("Patient", key, **own | more)


def encounter(key, **more):
    own = {"status": "finished", "class": {"code": "AMB"}, "type": [snomed("185349003", "Check-up")]}
    return record("Encounter", key, **own | {"period": {"start": "2023-05-17", "end": "2023-05-17"}} | more)


def condition(key, code=ASTHMA, **more):
    active = concept("http://terminology.hl7.org/CodeSystem/condition-clinical", "active", "Active")
    return record("Condition", key, **{"clinicalStatus": active, "code": code, "onsetDateTime": "2023-05-17"} | more)


def observation(key, value=72, **more):
    own = {
        "status": "final",
        "code": concept("http://loinc.org", "29463-7", "Body weight"),
        "effectiveDateTime": "2023-05-17T09:30:00Z",
        "valueQuantity": {"value": value, "unit": "kg"},
    }
    return record("Observation", key, **own | more)


def allergy(key, **more):
    own = {"patient": ref("Patient/p"), "code": snomed("91936005", "Allergy to penicillin")}
    return resource("AllergyIntolerance", key, **own | more)


def prescription(key, drug=ALBUTEROL, pharmacy=PHARMACY, **more):
    own = {"status": "active", "intent": "order", "medicationCodeableConcept": drug, "authoredOn": "2023-05-17"}
    sent = {"dispenseRequest": pharmacy and {"performer": {"display": pharmacy}}}
    return record("MedicationRequest", key, **own | sent | more)


def attachment(words):
    return {"contentType": "text/plain", "data": base64.b64encode(words.encode()).decode()}


def note(key, words="Breathing well.", **more):
    own = {"status": "current", "date": "2023-05-17T10:00:00Z", "content": [{"attachment": attachment(words)}]}
    return record("DocumentReference", key, **own | more)


def claim(key, payer=INSURER, service=ASTHMA, day="2023-05-17", visit=None, **more):
    """The payer of the latest claim is the patient's insurer. `visit` is an Encounter's key."""
    price = {"value": CHARGE, "currency": "USD"}
    item = {"sequence": 1, "productOrService": service, "net": price}
    own = {
        "status": "active",
        "use": "claim",
        "patient": ref("Patient/p"),
        "billablePeriod": {"start": day, "end": day},
        "insurer": {"display": payer},
        "item": [item | {"encounter": [ref(f"Encounter/{visit}")]} if visit else item],
        "total": price,
    }
    return resource("Claim", key, **own | more)


def coverage(key, payer=INSURER, **more):
    own = {"status": "active", "beneficiary": ref("Patient/p"), "payor": [{"display": payer}]}
    return resource("Coverage", key, **own | more)


@dataclass
class Chart:
    id: str
    source: str
    ids: dict = field(default_factory=dict)  # Wardkey's id for each key

    def __getitem__(self, key):
        return self.ids[key]

    def add(self, *records):
        """Files them as an import would. A key that comes again makes a new version."""
        submissions = [Submission(one, one["id"], self.source) for one in records]
        filed = gate.write(operator(), [ChartChanges(self.id, submissions, new=not self.ids)])
        introduce_all(by=operator(), names=filed.organisations)
        self.ids |= zip((one["id"] for one in records), filed.records, strict=True)
        return self

    def keys_of(self, resources):
        keys = {id_: key for key, id_ in self.ids.items()}
        return {keys.get(plain(one["id"]), one["id"]) for one in resources}


def admit(*records, **identity):
    """A new chart, from a source of its own. Keywords go to `patient`."""
    return Chart(new_patient_id(), f"ward-{secrets.token_hex(4)}").add(patient(**identity), *records)


def new_username(role):
    """A name that nobody has. Without the x, "proxy-" and digits alone would be a reserved name."""
    return f"{role}-x{secrets.token_hex(4)}"


def user(role, *charts, org=None, username=None, **more):
    """A new account's Actor, tied to these charts (or ids) by care, referral, proxy or as the patient.

    An insurer or pharmacist is tied by the claims and prescriptions that name its `org`.
    """
    ids = [getattr(chart, "id", chart) for chart in charts]
    account = add_account(
        by=operator(),
        username=username or new_username(role),
        role=role,
        organisation=org or {"insurer": INSURER, "pharmacist": PHARMACY, "partner": PARTNER}.get(role),
        patient=ids[0] if role == "patient" else None,
        **more,
    )
    if ids and role in ("doctor", "nurse", "partner"):
        relate(by=operator(), account=account, patients=ids)
    for id_ in ids if role == "proxy" else ():
        with ledger.transaction(operator(), id_) as chains:
            chains[id_].record(
                "name-proxy",
                changes=[RelationshipSet("proxy", f"user:{account.id}", end=clock.now() + _YEAR)],
                kinds=["consent"],
            )
    return Actor(account.id, "test")


def account_of(actor):
    return Account.objects.get(id=actor.id)


def break_glass(actor, chart):
    id_ = getattr(chart, "id", chart)
    with ledger.transaction(actor, id_) as chains:
        grant = RelationshipSet("emergency", f"user:{actor.id}", end=clock.now() + 600_000)
        chains[id_].record("break-glass", changes=[grant])


def consent(chart, effect, *recipients, by=None, **choices):
    """Enters a consent about these Actors, or about everyone, and returns its id. `choices` are those of a `Draft`."""
    id_ = getattr(chart, "id", chart)
    named = tuple(Named(f"user:{one.id}") for one in recipients)
    made = build(Draft(effect=effect, signed=SIGNED, recipients=named, **choices), id_)
    return gate.write(by or operator(), [ChartChanges(id_, [Submission(made, secrets.token_hex(8))])]).records[0]


def withdraw(consent_id, by=None):
    id_ = owner_of(consent_id)
    ended = build(Draft(effect="deny", signed=SIGNED), id_) | {"status": "inactive"}
    gate.write(by or user("privacy-officer"), [ChartChanges(id_, [Submission(ended, "", record=consent_id)])])


def seen(actor, chart, types=None):
    """The keys of the records that the actor gets; none if they are refused."""
    try:
        return chart.keys_of(gate.read(actor, gate.Search(chart.id, types)).resources)
    except gate.Refused:
        return set()


def read(actor, chart, name, key, version=None):
    return gate.read(actor, gate.Record(name, chart[key], version)).resources[0]


def amend(actor, copy, after):
    """Saves the actor's changed copy of version `after`."""
    return gate.write(
        actor, [ChartChanges(owner_of(copy["id"]), [Submission(copy, "", record=copy["id"], after=after)])]
    )


def preview(actor, patient, handle):
    """The asker's own copies of the chart's records, and the ids of those that the other would get."""

    def present(seen):
        rows = list(seen.chart.rows(seen.chart.types, KIND))
        shown = frozenset(row[1] for row in rows) - seen.withheld
        return SimpleNamespace(resources=seen.chart.open(row[:2] for row in rows), shown=shown, reach=seen.reach)

    return gate.read(actor, Preview(patient, handle, present))


def where(name, query):
    """A FHIR search, for a query's `where`."""
    return search.parse(name, parse_qsl(query), UTC, str)


def stored(owner):
    """The metadata of a chart or of the directory, past the gate."""
    store = RecordStore(DataKey.objects.get(owner=getattr(owner, "id", owner)).unwrap())
    return {id_: record.metadata for id_, record in store.by_type(None).items()}


def as_text(value):
    """Resources as JSON, followed by their attachments decoded: all that a search for a leak must cover."""
    text = encode(value).decode()
    attachments = re.findall(r'"data":"((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2,3}=*)?)"', text.replace("\\n", ""))
    return "\n".join([text, *(base64.b64decode(data + "==").decode(errors="replace") for data in attachments)])


def events(chain):
    """The events of a patient's chain, or of the organisation's, oldest first."""
    rows = Row.objects.filter(chain=getattr(chain, "id", chain)).order_by("seq").values_list("data", flat=True)
    return [msgspec.json.decode(bytes(data), type=Event) for data in rows]
