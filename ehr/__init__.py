"""Patients and their records, and the gate that stands in front of them."""
