"""Marks that tie a copy to its recipient: keyed ids and references, and tags that are taken by oblivious transfer."""
