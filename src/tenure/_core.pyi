from collections.abc import Callable
from typing import Any, Final, TypeVar, final

from numpy.typing import NDArray

_Handle = TypeVar("_Handle", bound=Handle)

VERSION: Final[str]
COMPILER: Final[str]
GUARDED: Final[bool]
NO_METADATA: Final[int]
"""A refusal's code when malloc failed. A source's own codes are positive."""
TOO_MANY_MAPPINGS: Final[int]
"""A refusal's code when the process has reached vm.max_map_count."""

@final
class Buffer:
    """One allocation, freed when this object dies."""

    @property
    def address(self) -> int: ...
    @property
    def home(self) -> int:
        """-1 if it is from the pool that was given; or else its pool's first `asker`."""

@final
class Pool:
    """The memory of a workspace or of a spill folder. It is closed when this object dies."""

    @property
    def id(self) -> int: ...
    @property
    def size(self) -> int | None:
        """The size that a workspace was given, or has learnt."""
    def set_size(self, size: int, /) -> int:
        """Reserve a new workspace's memory. Returns 0, or a refusal's code."""
    def learn(self) -> None:
        """Take what a workspace has needed so far as its size, unless that is nothing."""
    def stats(self) -> tuple[int, int, int, int]:
        """Live, peak and free bytes, and blocks."""
    def close(self) -> None:
        """Serve nothing more. What is live stays valid, and goes back as it is freed."""

@final
class Account:
    """A place's root in the ledger, or a block under it, which is closed when this object dies."""

    @property
    def id(self) -> int: ...
    def open(self, limit: int = ..., spill: Pool | None = None, /) -> Account: ...
    def open_cycle(self, workspace: Pool, /) -> Account: ...
    def close(self) -> None:
        """Pass requests on to the parent. What was allocated stays on the ledger until freed."""
    def redirect(self, parent: Account, /) -> None:
        """Give another parent to an account that was closed before it was used."""
    def allocate(self, size: int, pool: Pool | None, asker: int, /) -> Buffer:
        """`pool` stands in for the default pool. On MemoryError, `last_failure` says why."""
    def numpy_handler(self) -> object:
        """A NumPy allocator that charges this account, which must be the host's."""
    def stats(self) -> tuple[int, int, int, int]:
        """Live, peak, the whole place's cached bytes, and blocks."""
    def trim(self) -> None:
        """Return the place's cache to its source."""
    def check(self) -> str | None:
        """The first broken invariant of the place's heaps and ledger."""
    def pool_at(self, address: int, /) -> int:
        """The id of the pool that has an address, or 0. The host's addresses include the files'."""

class UninterruptibleExit:
    """A context manager whose exit a signal cannot skip or cut short."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None: ...
    def _leave(self, error: BaseException | None) -> BaseException | None:
        """The subclass's. It returns any error to raise, and is called again if it raises."""

@final
class Method:
    """A method of a Handle that calls NumPy with no frame of Tenure's in between, so that NumPy's
    warnings name the user's line."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Handle:
    """The base of what a scope can revoke."""

    _data: Any
    _leases: Any  # None at first, as is the next
    _cancel_warning: Any
    @property
    def _made(self) -> str: ...
    @property
    def _handle_list(self) -> HandleList | None: ...
    def _move_out(self) -> None:
        """Go to the first open roll around its own."""
    def _leave(self) -> None:
        """Be on no roll."""

@final
class HandleList:
    """The handles of one scope, held weakly."""

    def members(self) -> list[Any]:
        """In the order that they came."""
    def close(self) -> None:
        """Pass newcomers on to the outer roll."""
    def link_past_closed(self) -> None:
        """Let go of every closed roll around this one."""

@final
class Tracer:
    """See tracer.h. It stops when this object dies."""

    def stop(self) -> None: ...
    def read(self) -> tuple[float, float, list[Any], list[Any], int, bytes, int]:
        """Its seconds, those of a moment, its places, its rows, the number of moments and their
        bytes, and the resident size. A place is its root's id, its live, peak and cached bytes, and
        its side's peak and the time of that. A row is its place's number, its line, its live bytes
        and blocks, its bytes at the side's peak, its own peak, total, count and spilled bytes."""

def start_tracer() -> Tracer: ...

host: Account
files: Account

def open_place(source: object, /) -> Account:
    """Make a default pool over a plugin's source, for the life of the process."""

def open_pool(
    place: Account,
    /,
    *,
    overflow: int = ...,
    folder: bytes | None = None,
    path: bytes | None = None,
) -> Pool:
    """With `overflow` (0 or more), a workspace's. With `folder`, an absolute path, its memory is a
    new file there: `path`, or else a scratch file."""

def open_handle_list(outer: HandleList | None, barrier: bool, /) -> HandleList:
    """While a barrier is open, a handle that comes to it is on no roll."""

def new_handle(kind: type[_Handle], data: object, roll: HandleList | None, /) -> _Handle:
    """A handle, made at the calling line, on the first open roll from `roll` outwards."""

def set_method_hooks(
    top_context: Callable[[], object],
    outside_handler: object,
    failed: Callable[[BaseException, int], None],
    wrap: Callable[[Any], Any],
    /,
) -> None:
    """How every Method finds the innermost block; NumPy's allocator if there is none; what it does
    on an error, given the earlier `failure_count`; and what it does with a result."""

def set_always_wrap(always: bool, /) -> None:
    """Have a Method pass even a plain array to its hook, and not make the handle itself."""

def make_method(plan: Callable[..., object], operator: object, order: int, /) -> Method:
    """`plan` takes the method's arguments, and returns the function to call, its arguments, its
    keywords, and what to do with its result. It is passed over if the operands are plain: then
    `operator` is called, or with Ellipsis in its place, the ufunc of an `__array_ufunc__`.
    `order` is 1 for a reflected operator, 2 for one in place, and otherwise 0."""

def make_cupy_hook(
    top_context: Callable[[], object],
    outside: object,
    cuda: dict[str, Any],
    runtime: dict[str, Any],
    gpus: dict[int, Any],
    long_way: Callable[[int], Any],
    take_over: Callable[[Any, int, Buffer | None], Any],
    /,
) -> Callable[[int], Any]:
    """An allocator for CuPy, given the names of `cupy.cuda` and of its `runtime`. It serves managed
    requests on the default stream of `gpus`, and leaves all others to `long_way`. `take_over` gets
    the GPU, the size, and the buffer if that is another stream's, or None if it was refused."""

def file_at(address: int, /) -> tuple[bytes, int] | None:
    """The file that Tenure has mapped at an address, and the offset in it."""

def open_file(path: str, flags: int, /) -> object:
    """A `tenure._util.user_files.File`. Any but a regular file raises EISDIR or ESPIPE."""

def trim_malloc() -> None:
    """Have the C library return its own free pages to the system."""

def set_ram(size: int, /) -> None:
    """Say how much RAM the process may use. The host's cache takes a small share of it."""

def malloc_in_use() -> int:
    """The bytes that the C library has handed out, from an arbitrary zero."""

def inject_faults(first: int, lasting: bool, /) -> int:
    """Fail the `first` step from now that can fail, in any thread, and if `lasting` every later
    one. 0 ends that. Returns how many such steps there were since the last call."""

def should_inject_fault() -> bool:
    """Count a step that can fail, and say whether it must."""

def get_numpy_handler() -> object:
    """NumPy's allocator in this context. To put it back later, read it first and set the new one
    inside the `try`: Ctrl-C can come between a call and the keeping of its result."""

def set_numpy_handler(
    handler: object, set_variable: Callable[[Any], object] = ..., value: object = ..., /
) -> object:
    """Set NumPy's allocator in this context (None for its default), and return the one before.
    With a ContextVar's `set` and a value, set that too: no finalizer runs in between."""

def set_variable(set_variable: Callable[[Any], object], value: object, /) -> None:
    """Call a ContextVar's `set` with the collector off, as `set_numpy_handler` does."""

def leased_array(array: NDArray[Any], lease: object, /) -> NDArray[Any]:
    """An array over the same memory whose base is `lease`, which must keep `array` alive. A view
    would not do: NumPy's views of a view skip to the memory's owner."""

def set_library_files(library: tuple[str, ...], installed: tuple[str, ...], /) -> None:
    """Say, once, how the names begin of files that are never the user's; and of other installed
    code, for whose allocations a trace also finds the user's line."""

def calling_line() -> str:
    """The line of the user's code that led here, as "file:line"."""

def failure_count() -> int:
    """How many allocations have failed, in all threads."""

def last_failure(
    of_any_thread: bool, /
) -> tuple[int, int, int, int, int, list[tuple[int, str]], int, str]:
    """The last failed allocation: its size, a tn_cause, the id of the account or pool at fault, the
    source's error code, the bytes live there, the lines that held the most, its number and line."""
