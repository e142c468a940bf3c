import sys
from pathlib import Path

Path(sys.argv[1]).mkdir()
Path(sys.argv[1], "demo-driver").touch()
