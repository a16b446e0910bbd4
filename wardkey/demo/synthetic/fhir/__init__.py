"""Writes a simulated history as FHIR R4. Nothing here draws a random number."""
