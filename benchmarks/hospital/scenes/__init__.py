"""What happens during the day. Each scene tells the model what it does, and has the model judge what it gets."""
