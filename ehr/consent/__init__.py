"""Drafting, recording and wording a patient's consents, and naming proxies."""
