"""Alerts: a job reads the sequenced log and reports unusual access to the privacy officer. No alert blocks anyone."""
