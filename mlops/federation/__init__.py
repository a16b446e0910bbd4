"""Training one model across hospitals, each of which keeps its records.

`protocol` is pure. `rehearsal` runs it on files; `coordinating` and `participation` run it between installations.
"""
