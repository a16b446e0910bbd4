"""The Patient, and a minor's mother."""

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7
from wardkey.demo.synthetic.fhir.directory import organisation, practitioner
from wardkey.demo.synthetic.fhir.elements import SITE, Folder, coding, concept, hl7, synthetic
from wardkey.demo.synthetic.hospital import HOSPITAL
from wardkey.demo.synthetic.knowledge.names import STATE
from wardkey.demo.synthetic.people import Person

ETHNICITY = {True: ("2135-2", "Hispanic or Latino"), False: ("2186-5", "Not Hispanic or Latino")}


def patient(person: Person) -> Resource:
    numbers, heritage = person.numbers, person.heritage
    return {
        "resourceType": "Patient",
        "id": numbers.id,
        "meta": synthetic(),
        "extension": [_us_core("race", *heritage.race), _us_core("ethnicity", *ETHNICITY[heritage.hispanic])],
        "identifier": [
            {"type": hl7("v2-0203", "MR"), "system": f"{SITE}/mrn", "value": numbers.mrn},
            {"type": hl7("v2-0203", "SS"), "system": "http://hl7.org/fhir/sid/us-ssn", "value": numbers.ssn},
        ],
        "active": True,
        "name": [{"use": "official", "family": person.family, "given": [person.given]}],
        "gender": person.sex,
        "birthDate": person.born.isoformat(),
        **_home(person),
        "generalPractitioner": [practitioner(person.doctor)],
        "managingOrganization": organisation(HOSPITAL),
    }


def add_mother(folder: Folder, person: Person) -> str:
    return folder.add(
        "RelatedPerson",
        meta=synthetic(),
        active=True,
        patient=folder.subject,
        relationship=[concept(HL7 + "v3-RoleCode", "MTH", "mother")],
        name=[{"family": person.family, "given": [person.mother]}],
        gender="female",
        **_home(person),
    )


def _home(person: Person) -> Resource:
    city, zip_code = person.town
    address = {"line": [person.street], "city": city, "state": STATE, "postalCode": zip_code, "country": "US"}
    return {"telecom": [{"system": "phone", "value": person.phone, "use": "home"}], "address": [address]}


def _us_core(kind: str, code: str, name: str) -> Resource:
    return {
        "url": f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{kind}",
        "extension": [
            {"url": "ombCategory", "valueCoding": coding("urn:oid:2.16.840.1.113883.6.238", code, name)},
            {"url": "text", "valueString": name},
        ],
    }
