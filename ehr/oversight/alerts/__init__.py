"""Alerts: a job reads the sealed log and puts what deserves a look before the privacy officer. None blocks anyone."""
