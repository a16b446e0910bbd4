"""Work queues: open encounters, prescriptions, unbilled encounters and claims."""
