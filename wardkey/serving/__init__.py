"""Running Wardkey: a supervisor, its web, worker and sequencer processes, and the health check over them."""
