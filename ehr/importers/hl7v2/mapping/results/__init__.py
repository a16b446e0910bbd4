"""Maps laboratory and imaging results: orders, their reports, and single observations."""
