"""Importing files: FHIR R4 JSON, bundles and NDJSON, and Synthea's CSV. `importer.import_records` is the way in."""
