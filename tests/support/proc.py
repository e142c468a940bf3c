"""What /proc says of this process. A test's child can import it without the cost of pytest."""

import contextlib
from pathlib import Path


def status(field):
    """In bytes."""
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def anonymous():
    """The resident bytes that are in no file."""
    return status("RssAnon")


def open_files(folder):
    """Those in a folder, whether they have a name or not."""
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            if folder in link.readlink().parents:
                found.append(link)
    return found
