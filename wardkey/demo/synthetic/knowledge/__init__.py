"""Tables of what the simulation knows. The figures are chosen to look plausible; they are no clinical reference."""
