"""Who has which patients in their care."""
