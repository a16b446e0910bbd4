"""Django's PostgreSQL backend, with the isolation level and the time limits that Wardkey needs."""
