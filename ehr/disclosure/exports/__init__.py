"""Bulk exports. `orders` takes and ends them, `packing` is the job that makes the files, and `fetching` gives them out.

A file is stored as a series of parcels, one for each chart. Each parcel is sealed under its patient's key.
"""
