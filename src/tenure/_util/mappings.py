"""Files that Tenure has mapped whole, outside any heap, so that `locate` can name them."""

import weakref

# A WeakKeyDictionary would run Python as a mapping dies, where a Ctrl-C is dropped.
_live: dict[weakref.ref[object], tuple[range, str]] = {}


def register(mapping: object, address: int, size: int, path: str) -> None:
    _live[weakref.ref(mapping, _live.pop)] = range(address, address + size), path


def file_at(address: int) -> tuple[str, int] | None:
    """Its path, and the offset in it."""
    for addresses, path in _live.copy().values():
        if address in addresses:
            return path, address - addresses.start
    return None
