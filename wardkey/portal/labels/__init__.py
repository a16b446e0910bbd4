"""Sensitivity labels: a clinician's correction of one record, and the organisation's value sets."""
