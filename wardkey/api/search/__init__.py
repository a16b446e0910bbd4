"""FHIR searches: running them, includes, paging and the Bundle."""
