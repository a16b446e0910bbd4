"""What applies to every HTTP request: access rules, rate limits, size limits and refusals."""
