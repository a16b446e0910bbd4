"""Pure functions from redacted FHIR to the plain values that pages show.

They decide nothing about access: whatever they are given has passed the gate. Any field may be absent or oddly
shaped, and none of them raises on that.
"""
