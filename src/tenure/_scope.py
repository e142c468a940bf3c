"""Scopes: blocks that revoke what was made inside them."""

import gc
import weakref
from dataclasses import dataclass
from typing import Protocol

from tenure._blocks import Block
from tenure._errors import EscapeError
from tenure._frames import calling_line
from tenure._sizes import format_size

_MOST_LISTED = 10


@dataclass(frozen=True)
class Escape:
    """An export that outlived the scope of its `Array`. It is still valid."""

    made: str
    """Where the Array was made, as "file:line"."""
    exported: str
    """Where `numpy()`, `np.asarray` or DLPack exported it."""
    nbytes: int

    def __str__(self) -> str:
        return f"{format_size(self.nbytes)}, made at {self.made} and exported at {self.exported}"


class Revocable(Protocol):
    _scope: "Scope | None"

    def _revoke(self, line: str) -> None: ...
    def _exports(self) -> list[Escape]: ...


class _Link(weakref.ref[Revocable]):
    """Known by its own identity, since an array has no hash."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Scope(Block):
    _kind = "scope"

    escaped: list[Escape]
    """The exports of this scope's `Array`s that were alive when it ended."""

    def __init__(self, *, strict: bool = False) -> None:
        super().__init__()
        self.escaped = []
        self._strict = strict
        # Weak, so that temporaries still die early. One that has moved on keeps its link.
        self._links: set[_Link] = set()
        self._unlink = self._links.discard

    def _members(self) -> list[Revocable]:
        linked = (link() for link in list(self._links))  # a copy: other threads change the set
        return [member for member in linked if member is not None and member._scope is self]

    def _revoke_all(self) -> list[Revocable]:
        line, members = calling_line(), self._members()
        for member in members:
            member._revoke(line)
            member._scope = None
        self._links.clear()
        return members

    def _end(self, error: BaseException | None) -> None:
        members = self._revoke_all()  # all first: one may hold an export of another
        if self._strict and not error and any(member._exports() for member in members):
            gc.collect()  # an export that only garbage holds has not escaped
        self.escaped = [escape for member in members for escape in member._exports()]
        if self._strict and self.escaped and not error:
            raise EscapeError(self._explain_escapes())

    def _explain_escapes(self) -> str:
        count = len(self.escaped)
        rows = [f"  {escape}" for escape in self.escaped[:_MOST_LISTED]]
        more = [f"  and {count - _MOST_LISTED} more"] if count > _MOST_LISTED else []
        exports = "1 export" if count == 1 else f"{count} exports"
        advice = "Drop each before the scope ends, export a copy, or call keep() on its Array."
        return "\n".join([f"{exports} outlived the scope at {self._line}:", *rows, *more, advice])


def join_scope(member: Revocable, block: Block | None) -> bool:
    """Put `member` in the nearest open scope from `block` outwards, or in none. False if it has
    none, and was not meant to."""
    while block is not None:
        if block._open:
            if isinstance(block, Scope):
                member._scope = block  # first: another thread may be ending the scope
                block._links.add(_Link(member, block._unlink))
                if block._open:
                    return True
            elif block._suspends:
                break
        block = block._parent
    member._scope = None
    return block is not None


def scope(*, strict: bool = False) -> Scope:
    """Return a block that, at its end, revokes every `Array` made inside it.

    Plain NumPy arrays made inside are pooled and counted, but never revoked. Exports of its Arrays
    that are still alive stay valid, and are listed in `escaped`; `strict` raises for them.
    """
    return Scope(strict=strict)
