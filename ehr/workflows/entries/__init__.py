"""What staff enter in forms: the fields of each entry, the checks on them, and their conversion to FHIR."""
