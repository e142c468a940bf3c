"""Scopes: contexts that revoke the Arrays created inside them."""

from dataclasses import dataclass
from typing import Protocol

from _tenure_run.cells import name_line
from tenure._contexts.stack import MemoryContext
from tenure._core import HandleList, collect_garbage
from tenure._errors import EscapeError
from tenure._util import events
from tenure._util.frames import calling_line
from tenure._util.sizes import format_size

_MAX_LISTED = 10


@dataclass(frozen=True)
class Escape:
    """An export that outlived the scope of its `Array`. It is still valid."""

    made: str
    """Where the `Array` was created, as "file:line"."""
    exported: str
    """Where `numpy()`, `np.asarray` or DLPack exported it."""
    nbytes: int
    """Its size in bytes."""

    def __str__(self) -> str:
        made, exported = name_line(self.made), name_line(self.exported)
        return f"{format_size(self.nbytes)}, made at {made} and exported at {exported}"


class Revocable(Protocol):
    def _leave(self) -> None: ...
    def _revoke(self, line: str) -> None: ...
    def _exports(self) -> list[Escape]: ...


class Scope(MemoryContext):
    """The context that `scope` returns. It can be entered once."""

    _kind = "scope"
    _revokes = True

    escaped: list[Escape]
    """The exports of this scope's Arrays that were still alive when it ended."""

    def __init__(self, *, strict: bool = False) -> None:
        self._line = calling_line()  # threads would take turns at the cell that `super` reads
        self.escaped = []
        self._strict = strict

    def _end(self, error: BaseException | None) -> EscapeError | None:
        # Revoke them all before looking for exports: one Array may hold an export of another.
        members = revoke_all(self._handle_list)
        if self._strict and error is None and any(member._exports() for member in members):
            collect_garbage()  # an export that only garbage holds has not escaped
        self.escaped = [escape for member in members for escape in member._exports()]
        record_escapes(members)
        return EscapeError(self._escape_message()) if self._strict and self.escaped else None

    def _escape_message(self) -> str:
        count = len(self.escaped)
        rows = [f"  {escape}" for escape in self.escaped[:_MAX_LISTED]]
        more = [f"  and {count - _MAX_LISTED} more"] if count > _MAX_LISTED else []
        exports = "1 export" if count == 1 else f"{count} exports"
        advice = "Drop each before the scope ends, export a copy, or call keep() on its Array."
        heading = f"{exports} outlived the scope at {name_line(self._line)}:"
        return "\n".join([heading, *rows, *more, advice])


def revoke_all(handle_list: HandleList | None) -> list[Revocable]:
    members: list[Revocable] = handle_list.members() if handle_list else []
    if members:
        line = calling_line()
        for member in members:
            member._revoke(line)
            member._leave()
    return members


def record_escapes(members: list[Revocable]) -> None:
    for member in members if events.listeners else ():
        for escape in member._exports():
            events.record_escape(escape.made, escape.exported, escape.nbytes)


def scope(*, strict: bool = False) -> Scope:
    """Return a context that, when it ends, revokes every `Array` created inside it.

    Using a revoked `Array` raises `DisposedError`; call `Array.keep` to move one to the outer
    scope. Plain NumPy arrays created inside are pooled and counted, but never revoked. Exports,
    such as the result of `Array.numpy`, stay valid for as long as they live.

    Parameters
    ----------
    strict : bool, default False
        Whether it is an error for an export to outlive the scope.

    Returns
    -------
    Scope
        A context manager. After it ends, its `escaped` lists the exports that outlived it.

    Raises
    ------
    EscapeError
        At the end of a strict scope, if an export is still alive and no other error is being
        raised.

    Examples
    --------
    >>> with tn.scope() as scope:
    ...     temporary = tn.ones(1000)
    ...     result = (temporary * 2).keep()
    >>> temporary.disposed, result.disposed, scope.escaped
    (True, False, [])
    """
    return Scope(strict=strict)
