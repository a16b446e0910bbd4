"""What the log can tell, to those who may ask. Each verb logs the reading before it gives anything."""
