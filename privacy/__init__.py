"""Privacy mechanisms that know nothing of records."""
