"""A seeded generator of an invented hospital and its patients' charts, as FHIR R4.

`knowledge` holds the clinical tables, `people` and `stories` decide who someone is, `simulation` lives out their
visits, and `fhir` writes the result down. `inpatients` admits some of them, as HL7 v2.
"""

from wardkey.demo.synthetic.fhir.directory import directory
from wardkey.demo.synthetic.hospital import DOCTORS, HOSPITAL, INSURERS, PARTNER, PHARMACIES, WARDS, Doctor
from wardkey.demo.synthetic.population import Chart, charts

__all__ = [
    "DOCTORS",
    "HOSPITAL",
    "INSURERS",
    "PARTNER",
    "PHARMACIES",
    "WARDS",
    "Chart",
    "Doctor",
    "charts",
    "directory",
]
