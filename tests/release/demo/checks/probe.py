import json
import os
import sys
from pathlib import Path

folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
if sys.argv[1] == "cpu":
    device, summary = "real", "ran on the CPU"
elif any(Path(folder, "demo-driver").exists() for folder in folders):
    device, summary = "simulated", "ran on the stand-in"
elif any(Path(folder, "demo-card").exists() for folder in folders):  # a test's word for a GPU
    device, summary = "real", "ran on the card"
else:
    device, summary = "none", "no <driver> here"
print(json.dumps({"device": device, "summary": summary}))
