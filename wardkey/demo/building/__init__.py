"""Builds the demo by the same verbs that its users would call, so its log replays like any other."""
