"""Work that waits: open encounters, prescriptions, unbilled visits and claims. Listing it, and answering it."""
