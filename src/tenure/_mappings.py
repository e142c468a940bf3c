"""Files that Tenure has mapped whole, outside any heap, so that `locate` can name them."""

import mmap
import weakref

_live: weakref.WeakKeyDictionary[mmap.mmap, tuple[range, str]] = weakref.WeakKeyDictionary()


def register(mapping: mmap.mmap, address: int, path: str) -> None:
    _live[mapping] = range(address, address + len(mapping)), path


def file_at(address: int) -> tuple[str, int] | None:
    """Its path, and the offset in it."""
    for addresses, path in _live.copy().values():
        if address in addresses:
            return path, address - addresses.start
    return None
