"""`python -m fsql`."""

import sys

from fsql.cli import main

sys.exit(main())
