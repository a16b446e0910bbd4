"""The rounds of a run as two state machines, the coordinator's and a site's, with no database, clock or network."""
