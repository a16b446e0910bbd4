"""The recipient's side of an asymmetric export. It needs no installation, and trusts the hospital with no secret."""
