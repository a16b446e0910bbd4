"""FHIR Bulk Data: `$export`, its status and its files."""
