"""Budgets: contexts that limit the bytes allocated inside them."""

from tenure import _core
from tenure._backends.cuda import PINNED, CudaPlace, Gpu, open_pinned
from tenure._contexts.failures import SPILL_OPTION, owners_by_id
from tenure._contexts.file_pools import file_pool
from tenure._contexts.places import cuda_place
from tenure._contexts.stack import MemoryContext, current_account
from tenure._errors import InvalidValue
from tenure._util.frames import calling_line
from tenure._util.paths import PathLike, absolute_path
from tenure._util.sizes import MAX_SIZE, Size, format_size, parse_size


class BudgetSettings:
    """A size and a spill folder, either of which may be missing, for a context or the process."""

    def __init__(
        self,
        size: int | None,
        spill: PathLike | None,
        place: CudaPlace | None = None,
        *,
        origin: str | None = None,
        spill_option: str = SPILL_OPTION,
    ) -> None:
        """The last two are for errors: who set it, if no line did, and how they name a folder."""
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
            where = 'only to "pinned"' if isinstance(place, Gpu) else "nowhere"
            raise InvalidValue(f"a budget on {place.name} can spill {where}, not to {spill!r}")

    def open(self, parent: _core.Account) -> _core.Account:
        account = parent.open(MAX_SIZE if self._size is None else self._size, self._spill)
        owners_by_id[account.id] = self
        if self._spill:
            owners_by_id[self._spill.id] = self
        return account

    def close(self) -> None:
        """What has spilled stays where it is until it is freed."""
        if self._spill:
            self._spill.close()

    def _describe(self) -> str:
        what = "spill folder" if self._size is None else f"budget of {format_size(self._size)}"
        return f"the {what} ({self._line})"


class Budget(MemoryContext):
    _kind = "budget"

    def __init__(self, size: int, place: CudaPlace | None, spill: PathLike | None) -> None:
        super().__init__()
        self._place = place
        self._limit = BudgetSettings(size, spill, place)

    @property
    def peak(self) -> int:
        """The most bytes that were live in this budget at once. What spilled is not among them."""
        return self._account.stats()[1] if self._account else 0

    def _open_account(self) -> _core.Account:
        return self._limit.open(current_account(self._place))

    def _end(self, error: BaseException | None) -> None:
        self._limit.close()


def budget(limit: Size, *, device: str = "cpu", spill: PathLike | None = None) -> Budget:
    """Return a context with a hard limit on the bytes allocated inside it and not yet freed.

    It holds for plain NumPy code too. Budgets nest, and each one around an allocation counts it.
    With `spill`, an allocation that does not fit goes to a scratch file in that folder; or for a
    GPU, with `spill="pinned"`, to host memory that the GPU reads where it is.
    """
    return Budget(parse_size(limit), cuda_place(device), spill)
