"""Workflows for reception, clinicians, pharmacy and billing. Each verb raises `Refused` or a `CareError`."""
