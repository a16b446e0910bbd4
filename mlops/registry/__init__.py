"""Trained models: their signed cards, an officer's approval, and their use on one patient's chart."""
