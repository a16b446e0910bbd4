"""The hospitals of `benchmarks.growth`. Each has a doctor and two patients, and is large in one respect."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.clients import Client
from benchmarks.harness.installations import Wardkey, new_wardkey
from benchmarks.inputs import charts
from ehr.fhir.codec import Resource, encode
from ehr.fhir.systems import HL7, LOINC
from wardkey.demo.synthetic.fhir.elements import coding, hl7

NPI = "http://hl7.org/fhir/sid/us-npi"
_USUAL_RECORDS = 370


class Chart(NamedTuple):
    patient: str
    user: str  # the patient's user name
    token: str  # and their Authorization header
    encounter: str = ""  # the id of one, and of an Observation
    result: str = ""


class Hospital(NamedTuple):
    wardkey: Wardkey
    token: str  # the doctor's Authorization header
    doctor: str  # their account's id
    spare: Chart  # for warming up
    chart: Chart  # the measured one


# Adds that many of something. The folder is for files to import.
Enlarge = Callable[[Hospital, int, Path], None]


@contextmanager
def hospital(checkout: Path, enlarge: Enlarge | None, size: int) -> Iterator[Hospital]:
    """Without `enlarge`, the size is that of the measured chart. Nobody has read the charts yet."""
    with new_wardkey(checkout) as wardkey, tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as name:
        made, sizes = [], {"spare": _USUAL_RECORDS, "patient": _USUAL_RECORDS if enlarge else size}
        for seed, (user, records) in enumerate(sizes.items()):
            [patient] = wardkey.load(charts.write(Path(name, user), [records], seed)).patients
            made.append(Chart(patient, user, wardkey.add_user(user, "patient", "--patient", patient)))
        token = wardkey.add_user("doctor", "doctor", patients=[one.patient for one in made])
        users = json.loads(wardkey.run("user", "list", "--json"))["users"]
        [doctor] = [one["id"] for one in users if one["name"] == "doctor"]
        with wardkey.copy() as copy, copy.serving(1) as server:  # reading the original would store views in it
            spare, chart = (_with_ids(Client(server.port, token), one) for one in made)
        ready = Hospital(wardkey, token, doctor, spare, chart)
        if enlarge:
            enlarge(ready, size, Path(name))
        wardkey.analyze()
        yield ready


def _with_ids(client: Client, chart: Chart) -> Chart:
    [result] = client.get(f"/fhir/Observation?patient={chart.patient}&_count=1").matches()
    return chart._replace(result=result["id"], encounter=result["encounter"]["reference"].removeprefix("Encounter/"))


def _load(hospital: Hospital, folder: Path, resources: Iterable[Resource]) -> list[str]:
    (path := folder / "more.ndjson").write_bytes(b"\n".join(map(encode, resources)))
    return hospital.wardkey.load(path).patients


def add_practitioners(hospital: Hospital, count: int, folder: Path) -> None:
    """Their identifiers count up from 0."""
    people = (
        {
            "resourceType": "Practitioner",
            "id": f"d{number}",
            "identifier": [{"system": NPI, "value": f"{number:010}"}],
            "name": [{"family": f"Family{number}", "given": ["Sam"]}],
        }
        for number in range(count)
    )
    _load(hospital, folder, people)


def add_patients(hospital: Hospital, count: int, folder: Path) -> None:
    hospital.wardkey.run("relate", "doctor", *_load(hospital, folder, charts.patients(count)))


def add_staff(hospital: Hospital, count: int, folder: Path) -> None:
    hospital.wardkey.python(Path(__file__).with_name("add_nurses.py"), count)


def add_consents(hospital: Hospital, count: int, folder: Path) -> None:
    """Each hides a topic from a role. At most 50 may be in force, so four in five have run out."""
    choices = [(topic, role) for role in ("nurse", "billing", "pharmacist") for topic in ("HIV", "PSY", "ETH", "SEX")]
    with hospital.wardkey.serving(1) as server:
        for number, (topic, role) in enumerate(islice(cycle(choices), count)):
            recipient = {"identifier": {"system": "urn:wardkey:recipient", "value": f"role:{role}"}}
            consent = {
                "resourceType": "Consent",
                "status": "active",
                "scope": hl7("consentscope", "patient-privacy"),
                "category": [{"coding": [coding(LOINC, "59284-0")]}],
                "patient": {"reference": f"Patient/{hospital.chart.patient}"},
                "policy": [{"uri": "urn:wardkey:policy"}],
                "provision": {
                    "type": "deny",
                    "period": {"start": "2020-01-01", "end": f"{2024 if number % 5 else 2100 + number}-12-31"},
                    "actor": [{"role": hl7("v3-ParticipationType", "IRCP"), "reference": recipient}],
                    "securityLabel": [coding(HL7 + "v3-ActCode", topic)],
                },
            }
            Client(server.port, hospital.chart.token).save(consent)
