"""Training one model across hospitals, each of which keeps its records.

`protocol` is pure. `rehearsal` runs it on files; `coordinating` and `taking_part` run it between installations.
"""
