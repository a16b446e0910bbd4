"""One module for each `wardkey` command."""
