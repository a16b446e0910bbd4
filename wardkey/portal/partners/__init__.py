"""The administrator's pages for the programs with which other organisations connect."""
