"""Turns other systems' records into changes for the gate.

`importer.import_records` reads files, `hl7v2` reads messages, and `mirror` follows a FHIR server. Each of them hands
its `operations` to `source.Source.deliver`, which finds the charts and writes to them.
"""
