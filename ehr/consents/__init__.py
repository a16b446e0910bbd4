"""FHIR Consent: read into the engine's provisions, drafted from plain choices, and put into words. No database."""
