"""SMART Backend Services: a partner's program signs an assertion with its own key, and gets a five-minute token."""
