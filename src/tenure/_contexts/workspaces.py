"""Workspaces: reusable scopes with memory of their own."""

import operator
from collections import deque
from pathlib import Path
from typing import Literal, NoReturn, Self, get_args

from _tenure_run.cells import name_line
from tenure import _core
from tenure._backends.cuda import CudaPlace
from tenure._backends.cuda.cupy import hooks
from tenure._contexts.failures import AllocationFailure, Cause, failure_error, owners_by_id
from tenure._contexts.file_pools import file_pool
from tenure._contexts.places import Stats, cuda_place
from tenure._contexts.scopes import record_escapes, revoke_all
from tenure._contexts.stack import MemoryContext
from tenure._errors import InvalidType, InvalidValue, TenureError
from tenure._util.frames import calling_line
from tenure._util.paths import PathLike, absolute_path
from tenure._util.sizes import Size, format_size, parse_size

Overflow = Literal["grow", "pool", "fail"]  # in the order of the core's tn_overflow

MAX_CYCLES = 1_000_000


class _Cycle(MemoryContext):
    """One `with` statement on a workspace. The workspace decides when to revoke its Arrays."""

    _kind = "workspace"
    __init__ = object.__init__  # it gets the workspace's line, and only if it needs one


class Workspace(_core.ReusableContext):
    """A reusable scope that serves every cycle from the same memory.

    Each ``with`` statement on it is one cycle. Inside, every allocation on `device` comes from the
    workspace, including those of plain NumPy code. Entering it while it is open, or after `close`,
    raises `TenureError`.

    Parameters
    ----------
    size : int or str, optional
        The bytes to reserve now, as a number or as text such as ``"512MiB"``. By default the
        workspace learns its size from its first cycles.
    device : str, default "cpu"
        The place whose allocations it serves: ``"cpu"``, ``"pinned"`` or ``"cuda:N"``.
    dir : path-like, optional
        Keep the memory in a scratch file in this folder. The file is removed automatically.
    path : path-like, optional
        Keep the memory in a new file at this path. The file stays afterwards.
    overflow : {"grow", "pool", "fail"}, default "grow"
        What happens to an allocation that does not fit, once the workspace has a size: the
        workspace grows, the default pool serves it, or it raises `MemoryError`.
    cycles : int, default 1
        For how many cycles an `Array` stays valid, including its own. With 2, each cycle can read
        what the one before it created. At most 1,000,000.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, both `dir` and `path` are given, or either is given for a device
        other than ``"cpu"``.
    OutOfMemory
        If `size` bytes cannot be reserved.
    OSError
        If the file cannot be created. An existing `path` raises `FileExistsError`.
    TenureError
        If `device` needs a GPU, and none can be used.

    Examples
    --------
    >>> workspace = tn.Workspace()
    >>> for batch in np.ones((3, 100_000)):
    ...     with workspace:
    ...         total = float(np.sum(np.sqrt(batch) * 2))
    >>> total, workspace.stats().live
    (200000.0, 0)
    >>> workspace.close()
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

        # The number and the handles of each ended cycle that has valid Arrays, oldest first.
        self._valid_cycles: deque[tuple[int, _core.HandleList]] = deque()
        self._cycles_to_learn = self._cycles if count is None else 0
        self._may_extend_learning = True

        if self._folder:
            self._pool = file_pool(self._folder, file, overflow=policy)
        else:
            root = self._place.root if self._place else _core.host
            self._pool = _core.open_pool(root, overflow=policy)
        owners_by_id[self._pool.id] = self
        if count is not None:
            self._reserve(count, file)

    def __enter__(self) -> Self:
        hooks.attach()
        self._entry = _Cycle(), self._place, self._pool
        return self

    def _leave(
        self, error: BaseException | None, in_order: bool, cycle: _Cycle, /
    ) -> BaseException | None:
        valid, number, handles = self._valid_cycles, self._cycle_count, cycle._handle_list
        self._settled = False
        if handles and handles.members() and not (valid and valid[-1][0] == number):
            valid.append((number, handles))
        while valid and valid[0][0] + self._cycles - 1 <= number:
            record_escapes(revoke_all(valid[0][1]))
            valid.popleft()
        if self._cycles_to_learn and error is None:  # a failed cycle's peak may be too low
            self._learn()
        self._settled = not (valid or self._cycles_to_learn)
        cycle._line = self._line
        return cycle._leave(error, in_order)

    def stats(self) -> Stats:
        """Return how much memory this workspace holds.

        Returns
        -------
        Stats
            As `tenure.stats` returns for a place. The workspace's reserve is ``live + cached``.

        Examples
        --------
        >>> with tn.Workspace("1MiB") as workspace:
        ...     array = np.empty(1000)
        ...     workspace.stats().live
        8000
        """
        return Stats(*self._pool.stats())

    def close(self) -> None:
        """Revoke the workspace's remaining Arrays and release its memory.

        Plain NumPy arrays, kept Arrays and exports stay valid, and each holds its part of the
        memory until it is freed. Closing it again does nothing.

        Raises
        ------
        TenureError
            If a cycle is open.

        Examples
        --------
        >>> with tn.Workspace(cycles=2) as workspace:
        ...     array = tn.ones(3)
        >>> workspace.close()
        >>> array.disposed
        True
        """
        self._close()
        for _, handles in self._valid_cycles.copy():  # another thread may be closing it too
            record_escapes(revoke_all(handles))
        self._valid_cycles.clear()
        self._pool.close()

    def __copy__(self) -> Self:
        return self  # a shallow copy would share its memory, and be open whenever it is

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}{self._describe().removeprefix('the ')}>"

    def _refuse(self, verb: str, /) -> NoReturn:
        if verb == "left":
            raise TenureError(f"{self._describe()} was left, but is not open")
        if self._closed:
            raise TenureError(f"{self._describe()} is closed: create a new one")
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

    def _learn(self) -> None:
        if self._cycles_to_learn > 1:
            self._cycles_to_learn -= 1
            return
        live, peak, _, _ = self._pool.stats()
        if self._may_extend_learning and live > peak // 8:
            # More outlived this cycle than the headroom would hold, so watch one more cycle to see
            # whether it overlaps with that cycle's peak.
            self._may_extend_learning = False
            return
        self._pool.learn()
        self._cycles_to_learn = int(self._pool.size is None)  # go on if nothing was allocated

    def _describe(self) -> str:
        size = self._pool.size
        of_size = "" if size is None else f" of {format_size(size)}"
        return f"the workspace{of_size} ({name_line(self._line)})"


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
    """Return the folder of a file-backed workspace, and its file's path if it has one."""
    if place and (folder is not None or path is not None):
        raise InvalidValue(f'only a workspace on "cpu" can be a file, not one on {place.name}')
    if path is None:
        return None if folder is None else absolute_path("dir", folder), None
    if folder is not None:
        raise InvalidValue("a workspace takes dir (for a scratch file) or path, not both")
    file = absolute_path("path", path)
    return str(Path(file).parent), file
