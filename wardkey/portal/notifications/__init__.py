"""What the person who is signed in has been told."""
