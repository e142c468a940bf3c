"""A clock for time limits that runs at the same pace on a busy machine."""

from __future__ import annotations

import time
from pathlib import Path


def now() -> float:
    """Return a time in seconds that leaves out this thread's waits for a CPU, if Linux tells."""
    try:
        waited = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        waited = 0
    return time.monotonic() - waited
