"""`python -m tcjax`."""

import sys

from tcjax.cli import main

sys.exit(main())
