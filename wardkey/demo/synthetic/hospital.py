"""The invented hospital, its doctors, and the organisations that it deals with."""

from dataclasses import dataclass

HOSPITAL = "Larkhaven General Hospital"
PARTNER = "Wrenmoor Specialty Hospital"
INSURERS = ("Blue Teapot Health Plan", "Paper Kite Mutual")
PHARMACIES = ("Thimble Street Pharmacy", "Tansy Falls Apothecary")
WARDS = {"4W": "Ward 4 West", "5E": "Ward 5 East", "AMU": "Acute Medical Unit"}  # names, by code


@dataclass(frozen=True)
class Doctor:
    id: str
    name: str
    specialty: str


FAMILY_DOCTOR = Doctor("amara-osei", "Amara Osei", "Family medicine")
INTERNIST = Doctor("daniel-lindqvist", "Daniel Lindqvist", "Internal medicine")
PEDIATRICIAN = Doctor("lucia-ferrer", "Lucía Ferrer", "Pediatrics")
EMERGENCY_DOCTOR = Doctor("kenji-morrow", "Kenji Morrow", "Emergency medicine")
PSYCHIATRIST = Doctor("farid-haddad", "Farid Haddad", "Psychiatry")
GYNECOLOGIST = Doctor("meera-raman", "Meera Raman", "Obstetrics and gynecology")
DOCTORS = (FAMILY_DOCTOR, INTERNIST, PEDIATRICIAN, EMERGENCY_DOCTOR, PSYCHIATRIST, GYNECOLOGIST)
