"""Writes that run inside the transaction of an erasure or a restore, while all other requests wait."""
