"""Reports drawn from the log. Each function logs the reading before it returns anything."""
