"""What a hospital computes from its own rows. The only importer of PyTorch, Opacus and scikit-learn."""
