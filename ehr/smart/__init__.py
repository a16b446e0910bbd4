"""SMART apps: their registration, what users grant them, and their tokens. The endpoints are in `wardkey.api.smart`."""
