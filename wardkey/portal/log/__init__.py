"""The log for those who audit it: its state, its counts, and a search of its events."""
