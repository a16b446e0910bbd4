"""Proposes which passages of a text belong to which category. It knows nothing of charts, and stores nothing."""
