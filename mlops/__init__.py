"""The layer for secondary use of records, and the only one that may import torch."""
