"""What the benchmarks share: throwaway installations, HTTP clients and plots."""
