from typing import final

VERSION: str
COMPILER: str

@final
class Buffer:
    """One allocation, freed when this object dies."""

    @property
    def address(self) -> int: ...

@final
class Account:
    """A place's root in the ledger, or a budget under it."""

    @property
    def id(self) -> int: ...
    def open_budget(self, limit: int, /) -> Account: ...
    def close(self) -> None:
        """Lift the limit. What was allocated stays on the ledger until it is freed."""
    def allocate(self, size: int, /) -> Buffer:
        """On MemoryError, `last_refusal` says why."""
    def numpy_handler(self) -> object:
        """A NumPy allocator that charges this account, which must be the host's."""
    def stats(self) -> tuple[int, int, int, int]:
        """Live, peak, the whole place's cached bytes, and blocks."""
    def trim(self) -> None:
        """Return the place's cache to its source."""
    def check(self) -> str | None:
        """The first broken invariant of the place's heap and ledger."""

host: Account

def open_place(source: object, /) -> Account:
    """Make a pool over a plugin's source, for the life of the process."""

def set_numpy_handler(handler: object, /) -> object:
    """Set NumPy's allocator in this context, and return the one before."""

def refusal_count() -> int:
    """How many allocations have failed in this thread."""

def last_refusal() -> tuple[int, int, int, int]:
    """This thread's last failed allocation: its size, the id of the account that was exceeded (0
    for none), the bytes live there, and the source's error code."""
