"""The privacy officer's review queue."""
