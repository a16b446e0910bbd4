"""The data that the benchmarks generate or read."""
