"""Budgets: blocks that limit the bytes allocated inside them."""

from tenure import _core
from tenure._backends.gpu import Gpu
from tenure._blocks import Block, current_account
from tenure._errors import InvalidValue
from tenure._files import PathLike, absolute, file_pool
from tenure._frames import calling_line
from tenure._places import gpu_at
from tenure._refusals import owners
from tenure._sizes import MAX_SIZE, Size, format_size, parse_size


class Limit:
    """A size and a spill folder, either of which may be missing, for a block or the process."""

    def __init__(self, size: int | None, spill: PathLike | None, gpu: Gpu | None = None) -> None:
        if gpu and spill is not None:
            raise InvalidValue(f'only a budget on "cpu" can spill, not one on {gpu.place}')
        self._line = calling_line()
        self._size = size
        self._folder = None if spill is None else absolute("spill", spill)
        self._spill = file_pool(self._folder) if self._folder else None

    def open(self, parent: _core.Account) -> _core.Account:
        account = parent.open(MAX_SIZE if self._size is None else self._size, self._spill)
        owners[account.id] = self
        if self._spill:
            owners[self._spill.id] = self
        return account

    def close(self) -> None:
        """What has spilled stays in its file until it is freed."""
        if self._spill:
            self._spill.close()

    def _describe(self) -> str:
        what = "spill folder" if self._size is None else f"budget of {format_size(self._size)}"
        return f"the {what} ({self._line})"


class Budget(Block):
    _kind = "budget"

    def __init__(self, size: int, gpu: Gpu | None, spill: PathLike | None) -> None:
        super().__init__()
        self._gpu = gpu
        self._limit = Limit(size, spill, gpu)

    @property
    def peak(self) -> int:
        """The most bytes that were live in this budget at once. What spilled is not among them."""
        return self._account.stats()[1] if self._account else 0

    def _open_account(self) -> _core.Account:
        return self._limit.open(current_account(self._gpu))

    def _end(self, error: BaseException | None) -> None:
        self._limit.close()


def budget(limit: Size, *, device: str = "cpu", spill: PathLike | None = None) -> Budget:
    """Return a block with a hard limit on the bytes allocated inside it and not yet freed.

    It holds for plain NumPy code too. Budgets nest, and each one around an allocation counts it.
    With `spill`, an allocation that does not fit goes to a scratch file in that folder.
    """
    return Budget(parse_size(limit), gpu_at(device), spill)
