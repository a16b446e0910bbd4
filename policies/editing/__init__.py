"""Changing the policy: versions, differences, previews and plain wording."""
