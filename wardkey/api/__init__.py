"""The FHIR R4 API under /fhir. Its views are thin: the gate decides, logs and redacts."""
