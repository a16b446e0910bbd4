"""Bulk exports. `orders` takes and ends them, `packing` is the job that makes the files, and `fetching` gives them out.

A file is a row of parcels, one for each chart, and each is sealed under its patient's key.
"""
