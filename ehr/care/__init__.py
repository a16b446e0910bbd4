"""A day's work, a module to a desk. Each verb takes the actor, and raises `Refused` or a `CareError`."""
