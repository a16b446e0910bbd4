"""Training one model across hospitals, each of which keeps its records.

`protocol` is pure, and `rehearsal` runs it on one machine. Between installations, `coordinating` and `calls` are the
coordinator's side, and `participation`, `charges` and `local` are a site's.
"""
