"""The log: hash chains, the Merkle tree over them, and signed checkpoints."""
