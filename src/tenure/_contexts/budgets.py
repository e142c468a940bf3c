"""Budgets: contexts that limit the bytes allocated inside them."""

from _tenure_run.cells import name_line
from tenure import _core
from tenure._backends.cuda import PINNED, CudaPlace, Gpu, open_pinned
from tenure._contexts.failures import SPILL_OPTION, owners_by_id
from tenure._contexts.file_pools import file_pool
from tenure._contexts.places import cuda_place
from tenure._contexts.stack import MemoryContext
from tenure._errors import InvalidValue
from tenure._util.frames import calling_line
from tenure._util.paths import PathLike, absolute_path
from tenure._util.sizes import MAX_SIZE, Size, format_size, parse_size


class BudgetSettings:
    """A limit and a spill target, both optional, for a `budget` context or for `install`."""

    def __init__(
        self,
        size: int | None,
        spill: PathLike | None,
        place: CudaPlace | None = None,
        *,
        origin: str | None = None,
        spill_option: str = SPILL_OPTION,
    ) -> None:
        """`origin` and `spill_option` appear in error messages.

        They say who set the limit (by default the calling line), and how to ask for a spill folder.
        """
        self._line, self._spill_option = origin or calling_line(), spill_option
        self._size = size
        self._folder: str | None = None
        self._place: CudaPlace | None = None
        self._spill: _core.Pool | None = None
        if spill is None:
            return
        if place is None:
            self._folder = absolute_path("spill", spill)
            self._spill = file_pool(self._folder)
        elif isinstance(place, Gpu) and spill == PINNED:
            self._place = open_pinned()
            self._spill = _core.open_pool(self._place.root)
        else:
            allowed = 'only to "pinned"' if isinstance(place, Gpu) else "nowhere"
            raise InvalidValue(f"a budget on {place.name} can spill {allowed}, not to {spill!r}")

    def open(self, parent: _core.Account) -> _core.Account:
        account = parent.open(MAX_SIZE if self._size is None else self._size, self._spill)
        owners_by_id[account.id] = self
        if self._spill:
            owners_by_id[self._spill.id] = self
        return account

    def close(self) -> None:
        """Stop spilling. What has already spilled stays where it is until it is freed."""
        if self._spill:
            self._spill.close()

    def _describe(self) -> str:
        what = "spill folder" if self._size is None else f"budget of {format_size(self._size)}"
        return f"the {what} ({name_line(self._line)})"


class Budget(MemoryContext):
    """The context that `budget` returns. It can be entered once."""

    _kind = "budget"

    def __init__(self, size: int, place: CudaPlace | None, spill: PathLike | None) -> None:
        super().__init__()
        self._place = place
        self._settings = BudgetSettings(size, spill, place)

    @property
    def peak(self) -> int:
        """The most bytes that were live in this budget at once, not counting spilled ones."""
        return self._account.stats()[1] if self._account else 0

    def _open_account(self) -> _core.Account:
        return self._settings.open(_core.current_account(self._place))

    def _end(self, error: BaseException | None) -> None:
        self._settings.close()


def budget(limit: Size, *, device: str = "cpu", spill: PathLike | None = None) -> Budget:
    """Return a context with a hard limit on the bytes allocated inside it and not yet freed.

    The limit applies to plain NumPy code too. Budgets nest: an allocation counts against all those
    around it. Unlike a scope, a budget revokes nothing.

    An allocation that neither fits nor spills raises `OutOfMemory` in Tenure's functions, and
    NumPy's own `MemoryError` in NumPy's. Catch `MemoryError` for both.

    Parameters
    ----------
    limit : int or str
        A number of bytes, or text such as ``"512MiB"`` or ``"2 GB"``.
    device : str, default "cpu"
        The place whose allocations count: ``"cpu"``, ``"pinned"`` or ``"cuda:N"``.
    spill : path-like or "pinned", optional
        Where an allocation goes if it does not fit. For ``"cpu"``, give a folder for a scratch
        file. For a GPU, give ``"pinned"``: host memory that the GPU reads in place.

    Returns
    -------
    Budget
        A context manager. Its `peak` is the most bytes that were live in it at once.

    Raises
    ------
    ValueError, TypeError
        If `limit` is not a size, `device` is unknown, or that device cannot spill to `spill`.
    OSError
        If a scratch file cannot be created in `spill`.
    TenureError
        If `device` needs a GPU, and none can be used.

    Examples
    --------
    >>> with tn.budget("1MiB", spill=".") as budget:
    ...     small, large = np.empty(1000), np.empty(1_000_000)
    >>> tn.locate(small).place, tn.locate(large).place, budget.peak
    ('cpu', 'file', 8000)
    """
    return Budget(parse_size(limit), cuda_place(device), spill)
