"""The installation that the rehearsal runs on: its database, its processes and its commands."""
