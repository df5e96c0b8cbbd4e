"""`python -m mqhost` is the `mqhost` command."""

import sys

from mqhost.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
