"""Differentially private releases.

`queries` and `forecast` work from the public schema alone. `requesting` takes requests and charges for them, and
`job` has `statistics` or `extracts` compute the one answer that a charge buys.
"""
