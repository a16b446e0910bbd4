"""The demo: a synthetic hospital in a home of its own."""
