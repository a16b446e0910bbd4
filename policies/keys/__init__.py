"""Master keys over their lifetime, and the backups that depend on them."""
