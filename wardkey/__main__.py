"""`python -m wardkey` is the `wardkey` command."""

import sys

from wardkey.cli.main import main

sys.argv[0] = "wardkey"
main()
