"""Scopes: contexts that revoke what was made inside them."""

import gc
from dataclasses import dataclass
from typing import Protocol

from tenure._contexts.stack import MemoryContext
from tenure._core import HandleList
from tenure._errors import EscapeError
from tenure._util import events
from tenure._util.frames import calling_line
from tenure._util.sizes import format_size

_MAX_LISTED = 10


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
    def _leave(self) -> None: ...
    def _revoke(self, line: str) -> None: ...
    def _exports(self) -> list[Escape]: ...


class Scope(MemoryContext):
    _kind = "scope"
    _revokes = True

    escaped: list[Escape]
    """The exports of this scope's Arrays that were alive when it ended."""

    def __init__(self, *, strict: bool = False) -> None:
        super().__init__()
        self.escaped = []
        self._strict = strict

    def _end(self, error: BaseException | None) -> EscapeError | None:
        members = revoke_members(self._handle_list)  # all first: one may hold an export of another
        if self._strict and error is None and any(member._exports() for member in members):
            gc.collect()  # an export that only garbage holds has not escaped
        self.escaped = [escape for member in members for escape in member._exports()]
        report_escapes(members)
        return EscapeError(self._explain_escapes()) if self._strict and self.escaped else None

    def _explain_escapes(self) -> str:
        count = len(self.escaped)
        rows = [f"  {escape}" for escape in self.escaped[:_MAX_LISTED]]
        more = [f"  and {count - _MAX_LISTED} more"] if count > _MAX_LISTED else []
        exports = "1 export" if count == 1 else f"{count} exports"
        advice = "Drop each before the scope ends, export a copy, or call keep() on its Array."
        return "\n".join([f"{exports} outlived the scope at {self._line}:", *rows, *more, advice])


def revoke_members(handle_list: HandleList | None) -> list[Revocable]:
    members: list[Revocable] = handle_list.members() if handle_list else []
    if members:
        line = calling_line()
        for member in members:
            member._revoke(line)
            member._leave()
    return members


def report_escapes(members: list[Revocable]) -> None:
    for member in members if events.listeners else ():
        for escape in member._exports():
            events.record_escape(escape.made, escape.exported, escape.nbytes)


def scope(*, strict: bool = False) -> Scope:
    """Return a context that, at its end, revokes every `Array` made inside it.

    Plain NumPy arrays made inside are pooled and counted, but never revoked. Exports of its Arrays
    that are still alive stay valid, and are listed in `escaped`; `strict` raises for them.
    """
    return Scope(strict=strict)
