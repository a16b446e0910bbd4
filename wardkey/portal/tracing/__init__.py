"""Tracing a leaked copy: the officer's page, and the patient's own."""
