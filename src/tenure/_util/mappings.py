"""Files that Tenure has mapped outside any heap, recorded so that `locate` can name them."""

import weakref

# A WeakKeyDictionary would run Python code when a mapping is freed, which could swallow a Ctrl-C.
_live: dict[weakref.ref[object], tuple[range, str]] = {}


def register(mapping: object, address: int, size: int, path: str) -> None:
    _live[weakref.ref(mapping, _live.pop)] = range(address, address + size), path


def file_at(address: int) -> tuple[str, int] | None:
    """The path of the file that is mapped at `address`, and the offset in that file."""
    for addresses, path in _live.copy().values():
        if address in addresses:
            return path, address - addresses.start
    return None
