import sys

from tenure_release.cli import main

sys.exit(main())
