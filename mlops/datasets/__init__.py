"""Datasets: a public schema, and rows that come from an uploaded table or from consenting patients' records.

`schema`, `definitions` and `catalogue` need no NumPy, so pages can import them. The rest is for jobs and uploads.
"""
