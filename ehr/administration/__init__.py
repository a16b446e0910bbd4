"""What administrators do to staff accounts and partners' clients, and an officer's approval of it."""
