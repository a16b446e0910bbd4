"""Changes that involve two charts: linking them, merging them, and moving a record from one to the other."""
