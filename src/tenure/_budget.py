"""Budgets: blocks that limit the bytes allocated inside them."""

from tenure import _core
from tenure._blocks import Block, current_account
from tenure._places import gpu_at
from tenure._sizes import format_size, parse_size


class Budget(Block):
    _kind = "budget"

    def __init__(self, limit: int | str, device: str) -> None:
        super().__init__()
        self._limit = parse_size(limit)
        self._gpu = gpu_at(device)
        self._place = device
        self._account: _core.Account | None = None

    @property
    def peak(self) -> int:
        """The most bytes that were live in this budget at once."""
        return self._account.stats()[1] if self._account else 0

    def _begin(self) -> None:
        self._account = current_account(self._gpu).open_budget(self._limit)
        if not self._gpu:
            self._handler = self._account.numpy_handler()

    def _end(self) -> None:
        if self._account:
            self._account.close()

    def _account_for(self, place: str) -> _core.Account | None:
        return self._account if place == self._place else None

    def _describe_limit(self, account_id: int) -> str | None:
        if self._account and self._account.id == account_id:
            return f"the budget of {format_size(self._limit)} ({self._line})"
        return None


def budget(limit: int | str, *, device: str = "cpu") -> Budget:
    """Return a block with a hard limit on the bytes allocated inside it and not yet freed.

    It holds for plain NumPy code too. Budgets nest, and each one around an allocation counts it.
    """
    return Budget(limit, device)
