"""Data keys, what they encrypt, and the master keys that wrap them."""
