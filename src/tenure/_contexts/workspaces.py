"""Workspaces: reusable scopes with memory of their own."""

import operator
from collections import deque
from pathlib import Path
from typing import Literal, Self, get_args

from tenure import _core
from tenure._backends.cuda import CudaPlace
from tenure._contexts.failures import AllocationFailure, Cause, failure_error, owners_by_id
from tenure._contexts.file_pools import file_pool
from tenure._contexts.places import Stats, cuda_place
from tenure._contexts.scopes import report_escapes, revoke_members
from tenure._contexts.stack import MemoryContext, current_account
from tenure._errors import InvalidType, InvalidValue, TenureError
from tenure._util.frames import calling_line
from tenure._util.paths import PathLike, absolute_path
from tenure._util.sizes import Size, format_size, parse_size

Overflow = Literal["grow", "pool", "fail"]  # in the order of the core's tn_overflow

MAX_CYCLES = 1_000_000


class _Cycle(MemoryContext):
    """One pass through a workspace, which decides when its Arrays are revoked."""

    _kind = "workspace"
    _revokes = True

    def __init__(self, pool: _core.Pool, place: CudaPlace | None, line: str) -> None:
        self._pool = pool
        self._place = place
        self._line = line

    def _open_account(self) -> _core.Account:
        pool = self._pool
        del self._pool  # a task that outlives the cycle must not keep the memory
        return current_account(self._place).open_cycle(pool)


class Workspace(_core.UninterruptibleExit):
    """A scope that can be entered again and again, and serves each cycle from the same memory.

    Inside it, every allocation on `device` comes from the workspace, plain NumPy's too.

    Args:
        size: The bytes to reserve now. By default it learns the size from its first cycles.
        device: Whose allocations it serves.
        dir: A folder: the memory is a scratch file in it, which vanishes by itself.
        path: The memory is a new file at this path, which stays.
        overflow: Once it has a size, what happens to an allocation that does not fit. The
            workspace can "grow", pass it to the default "pool", or "fail".
        cycles: For how many cycles an `Array` stays valid, its own included.
    """

    def __init__(
        self,
        size: Size | None = None,
        *,
        device: str = "cpu",
        dir: PathLike | None = None,
        path: PathLike | None = None,
        overflow: Overflow = "grow",
        cycles: int = 1,
    ) -> None:
        count = None if size is None else parse_size(size)
        self._cycles = _checked_cycles(cycles)
        policy = _checked_overflow(overflow)
        self._place = cuda_place(device)
        self._folder, file = _checked_backing(dir, path, self._place)
        self._line = calling_line()

        self._claims: dict[None, _Cycle] = {}  # the open cycle, which setdefault picks atomically
        self._ring: deque[_core.HandleList | None] = (
            deque()
        )  # of ended cycles whose Arrays are valid
        self._left_to_learn = self._cycles if count is None else 0
        self._may_learn_longer = True
        self._closed = False

        if self._folder:
            self._pool = file_pool(self._folder, file, overflow=policy)
        else:
            root = self._place.root if self._place else _core.host
            self._pool = _core.open_pool(root, overflow=policy)
        owners_by_id[self._pool.id] = self
        if count is not None:
            self._reserve(count, file)

    def __enter__(self) -> Self:
        cycle = _Cycle(self._pool, self._place, self._line)
        try:
            self._claim(cycle, "entered")
            if self._closed:
                raise TenureError(f"{self._describe()} is closed: make a new one")
            cycle.__enter__()
        except BaseException:
            if self._claims.get(None) is cycle:
                del self._claims[None]
                cycle._leave(None)
            raise
        return self

    def _leave(self, error: BaseException | None) -> BaseException | None:
        cycle = self._claims.get(None)
        if cycle is None:
            return TenureError(f"{self._describe()} was left, but is not open")
        complaint = cycle._leave(error)
        if not self._ring or self._ring[-1] is not cycle._handle_list:
            self._ring.append(cycle._handle_list)
        self._revoke_down_to(self._cycles - 1)
        if self._left_to_learn and error is None:  # a cycle that was cut short teaches little
            self._learn()
        del self._claims[None]
        return complaint

    def stats(self) -> Stats:
        """Return this workspace's own figures. What it has reserved is `live` and `cached`."""
        return Stats(*self._pool.stats())

    def close(self) -> None:
        """Revoke its remaining Arrays and give its memory back. Harmless if done twice.

        Plain arrays, kept Arrays and exports stay valid, and hold their parts until they are freed.
        """
        claim = _Cycle(self._pool, self._place, self._line)
        try:
            self._claim(claim, "closed")
            self._closed = True
            self._revoke_down_to(0)
            self._pool.close()
        finally:
            if self._claims.get(None) is claim:
                del self._claims[None]

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}{self._describe().removeprefix('the ')}>"

    def _claim(self, cycle: _Cycle, verb: str) -> None:
        if self._claims.setdefault(None, cycle) is not cycle:
            raise TenureError(
                f"{self._describe()} cannot be {verb} while it is open.\n"
                "Give each thread or task its own, or share one cycle with tn.carry."
            )

    def _reserve(self, size: int, file: str | None) -> None:
        if code := self._pool.set_size(size):
            self._pool.close()
            if file:
                Path(file).unlink(missing_ok=True)
            live = (self._place.root if self._place else _core.host).stats()[0]
            failure = AllocationFailure(size, Cause.SOURCE_FAILED, self._pool.id, code, live, [])
            raise failure_error(failure, self._place)

    def _revoke_down_to(self, cycles: int) -> None:
        while len(self._ring) > cycles:
            if members := revoke_members(self._ring[0]):
                report_escapes(members)
            self._ring.popleft()

    def _learn(self) -> None:
        if self._left_to_learn > 1:
            self._left_to_learn -= 1
            return
        live, peak, _, _ = self._pool.stats()
        if self._may_learn_longer and live > peak // 8:  # more than the headroom would hold
            self._may_learn_longer = False  # the next cycle shows whether the two overlap
            return
        self._pool.learn()
        self._left_to_learn = int(self._pool.size is None)  # if nothing was allocated, it goes on

    def _describe(self) -> str:
        size = self._pool.size
        return f"the workspace{'' if size is None else f' of {format_size(size)}'} ({self._line})"


def _checked_cycles(cycles: int) -> int:
    if isinstance(cycles, bool) or not hasattr(cycles, "__index__"):
        raise InvalidType(f"cycles must be a whole number, not {cycles!r}")
    if not 1 <= operator.index(cycles) <= MAX_CYCLES:
        raise InvalidValue(f"cycles must be from 1 to {MAX_CYCLES:,}, not {cycles!r}")
    return operator.index(cycles)


def _checked_overflow(overflow: str) -> int:
    if overflow not in get_args(Overflow):
        raise InvalidValue(f'overflow must be "grow", "pool" or "fail", not {overflow!r}')
    return get_args(Overflow).index(overflow)


def _checked_backing(
    folder: PathLike | None, path: PathLike | None, place: CudaPlace | None
) -> tuple[str | None, str | None]:
    """The folder that a file-backed workspace's file is in, and the file if it has a name."""
    if place and (folder is not None or path is not None):
        raise InvalidValue(f'only a workspace on "cpu" can be a file, not one on {place.name}')
    if path is None:
        return None if folder is None else absolute_path("dir", folder), None
    if folder is not None:
        raise InvalidValue("a workspace takes dir (for a scratch file) or path, not both")
    file = absolute_path("path", path)
    return str(Path(file).parent), file
