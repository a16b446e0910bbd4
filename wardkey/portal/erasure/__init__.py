"""Asking for an erasure, deciding it, and the register of erasures."""
