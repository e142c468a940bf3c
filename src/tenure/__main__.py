"""`python -m tenure`."""

import sys

from tenure._cli import main

sys.exit(main())
