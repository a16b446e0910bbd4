"""What a model is, in NumPy alone: its recipe, inputs, weights, predictions and metrics. `recipe` needs no NumPy."""
