"""The research API: plain JSON under /api/research."""
