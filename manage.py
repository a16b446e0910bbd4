#!/usr/bin/env python
"""Runs any `wardkey` command from a checkout."""

from wardkey.cli.main import main

if __name__ == "__main__":
    main()
