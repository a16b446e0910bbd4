"""Emergency access: the look-up, the reason, and a chart for someone who can't be named."""
