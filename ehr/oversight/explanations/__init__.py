"""Who can see what in a chart, why, and what they would get. Each is a query for `gate.read`."""
