"""The organisations and doctors that charts refer to."""

from ehr.fhir.codec import Resource
from wardkey.demo.synthetic.fhir.elements import collection, hl7, synthetic
from wardkey.demo.synthetic.hospital import DOCTORS, HOSPITAL, INSURERS, PARTNER, PHARMACIES, Doctor


def directory() -> Resource:
    """A collection Bundle of every Organization and Practitioner."""
    organisations = [
        {
            "resourceType": "Organization",
            "id": _slug(name),
            "meta": synthetic(),
            "active": True,
            "type": [hl7("organization-type", "ins" if name in INSURERS else "prov")],
            "name": name,
        }
        for name in (HOSPITAL, PARTNER, *INSURERS, *PHARMACIES)
    ]
    practitioners = [
        {
            "resourceType": "Practitioner",
            "id": doctor.id,
            "meta": synthetic(),
            "active": True,
            "name": [{"prefix": ["Dr."], "given": doctor.name.split()[:-1], "family": doctor.name.split()[-1]}],
            "qualification": [{"code": {"text": doctor.specialty}}],
        }
        for doctor in DOCTORS
    ]
    return collection([*organisations, *practitioners])


def organisation(name: str) -> Resource:
    return {"reference": f"Organization/{_slug(name)}", "display": name}


def practitioner(doctor: Doctor) -> Resource:
    return {"reference": f"Practitioner/{doctor.id}", "display": f"Dr. {doctor.name}"}


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")
