"""What /proc says of this process. A test's child can import it without the cost of pytest."""

import contextlib
from pathlib import Path


def status(field):
    """Return a field of /proc/self/status, in bytes."""
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def anonymous():
    """Return the resident bytes that no file backs."""
    return status("RssAnon")


def open_files(folder):
    """Return the descriptors that are open on files in a folder, named or not."""
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            if folder in link.readlink().parents:
                found.append(link)
    return found
