"""What every form gets: it acts once, a search survives Back and Reload, and typed text survives a sign-out."""
