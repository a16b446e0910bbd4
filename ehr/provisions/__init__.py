"""Translates a FHIR Consent into the engine's provisions. Pure code, which the gate calls on each write."""
