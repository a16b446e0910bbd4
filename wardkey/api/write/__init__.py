"""FHIR creates, updates and transactions."""
