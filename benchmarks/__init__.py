"""Protected work measured against a plain Django and DRF baseline."""
