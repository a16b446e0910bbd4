"""Turns a message into operations on FHIR records, after HL7's v2-to-FHIR guide. It stores nothing.

`events.map_message` divides a message by patient, and hands each `part.PatientPart` to the modules for its segments.
"""
