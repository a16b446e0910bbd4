"""Where someone lands after signing in."""
