"""Bulk exports: `orders` starts and ends them, `packing` is the job that makes the files, and `fetching` sends them.

A file is stored as a series of rows called parcels, one for each chart. Each parcel is encrypted under its patient's
key, so that an erasure reaches it.
"""
