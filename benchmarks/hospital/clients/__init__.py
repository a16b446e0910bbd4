"""How people and other systems talk to Wardkey: HTTP, MLLP, and what they send."""
