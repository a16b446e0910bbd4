"""What `gate.write` can be given, and the steps by which a change is worked out and published."""
