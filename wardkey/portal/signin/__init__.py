"""Signing in and out, through django-allauth, with each attempt in the log."""
