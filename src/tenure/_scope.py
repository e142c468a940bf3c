"""Scopes: blocks that revoke what was made inside them."""

import contextlib
from typing import Protocol
from weakref import WeakValueDictionary

from tenure._blocks import Block, open_blocks
from tenure._frames import Line, calling_line


class Revocable(Protocol):
    def _revoke(self, line: Line) -> None: ...


class Scope(Block):
    _kind = "scope"

    def __init__(self) -> None:
        super().__init__()
        # Weak, so that temporaries still die early.
        self._members: WeakValueDictionary[int, Revocable] = WeakValueDictionary()

    def _discard(self, member: Revocable) -> None:
        self._members.pop(id(member), None)

    def _end(self) -> None:
        line = calling_line()
        # Not a loop over the dictionary: other threads may be leaving it.
        with contextlib.suppress(KeyError):
            while True:
                self._members.popitem()[1]._revoke(line)


def join_scope(member: Revocable, *, outside: Scope | None = None) -> Scope | None:
    """Add `member` to the nearest open scope, or to the nearest one around `outside`."""
    for block in open_blocks(outside):
        if isinstance(block, Scope) and block is not outside:
            block._members[id(member)] = member
            if block._open:  # still: another thread may have been closing it
                return block
            block._discard(member)
    return None


def scope() -> Scope:
    """Return a block that, at its end, revokes every `Array` made inside it.

    Plain NumPy arrays made inside are pooled and counted, but never revoked.
    """
    return Scope()
