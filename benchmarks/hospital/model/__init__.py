"""The model: who should see what. It follows the manual, imports nothing of Wardkey, and never asks Wardkey."""
