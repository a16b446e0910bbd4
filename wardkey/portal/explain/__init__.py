"""Why someone can or can't see a patient's records, today or on a past day."""
