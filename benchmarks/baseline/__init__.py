"""What a team would write first: Django and DRF with token authentication, and no encryption, policy or log."""
