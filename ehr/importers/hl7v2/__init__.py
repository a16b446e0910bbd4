"""HL7 v2 messages, from a feed or from files.

`message` parses one, `mapping` turns it into operations on FHIR records, and `storing` delivers those exactly once.
`files` does that for an import. `receiving` does it for a feed, and acknowledges each message.
docs/reference/hl7v2.md says what becomes of each field.
"""
