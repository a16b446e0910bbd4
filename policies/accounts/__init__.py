"""Accounts and organisations, and how people sign in."""
