"""Import: files in, records out."""
