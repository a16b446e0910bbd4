"""The rehearsal: a compressed day in a hospital, with an independent model that checks every answer."""
