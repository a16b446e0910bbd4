"""Training runs, the registry of models, and running a model on a chart."""
