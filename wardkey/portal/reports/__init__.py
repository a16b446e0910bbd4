"""Reports to print or save as CSV: about a patient, about a user, and on emergency access."""
