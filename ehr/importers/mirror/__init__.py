"""Follows another FHIR R4 server, by Bulk Data export or by search. Start at `pulling.pull`."""
