from collections.abc import Callable
from typing import Any, Final, NoReturn, Self, TypeVar, final

from numpy.typing import NDArray

_Handle = TypeVar("_Handle", bound=Handle)
_Value = TypeVar("_Value")

VERSION: Final[str]
COMPILER: Final[str]
GUARDED: Final[bool]
NO_METADATA: Final[int]
"""The code of an allocation failure when malloc failed. A source's own codes are positive."""
TOO_MANY_MAPPINGS: Final[int]
"""The code of an allocation failure when the process has reached vm.max_map_count."""

@final
class Buffer:
    """One allocation, freed when this object dies."""

    @property
    def address(self) -> int: ...
    @property
    def pool_stream(self) -> int:
        """The `stream` of the first allocation from its pool, or -1 if it came from the `pool` that
        was passed to `allocate`."""

@final
class Pool:
    """The memory of a workspace or of a spill folder. It is closed when this object dies."""

    @property
    def id(self) -> int: ...
    @property
    def size(self) -> int | None:
        """The size that a workspace was given, or has learnt."""
    def set_size(self, size: int, /) -> int:
        """Reserve a new workspace's memory. Returns 0, or an error code."""
    def learn(self) -> None:
        """Fix a workspace's size from what it has needed so far, unless it is still unused."""
    def stats(self) -> tuple[int, int, int, int]:
        """Live, peak and free bytes, and blocks."""
    def close(self) -> None:
        """Stop serving requests. Live memory stays valid, and is released as it is freed."""

@final
class Account:
    """An account in the ledger. Unless it is a place's root, it closes when this object dies."""

    @property
    def id(self) -> int: ...
    def open(self, limit: int = ..., spill: Pool | None = None, /) -> Account: ...
    def close(self) -> None:
        """Pass requests on to the parent. What was allocated stays on the ledger until freed."""
    def redirect(self, parent: Account, /) -> None:
        """Give another parent to an account that was closed before it was used."""
    def allocate(self, size: int, pool: Pool | None, stream: int, /) -> Buffer:
        """Allocate for stream number `stream`. `pool`, if given, replaces the default pool. After
        a MemoryError, `last_failure` says why."""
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
        """A subclass defines this. It returns an error to raise, or None. If it raises, as on
        Ctrl-C, it is called again."""

class Context:
    """One entry of the stack of memory contexts: see python/contexts/stack.h."""

    _entry: tuple[bool, bool, object, Account | None]
    """Assign to this to enter the context: whether it revokes, whether it suspends, its place and
    its account. It is no method, because Python looks for signals after a call. A Ctrl-C there
    would leave the context open, with no `with` statement to exit it."""

    @property
    def _entered(self) -> bool: ...
    @property
    def _open(self) -> bool: ...
    @property
    def _account(self) -> Account | None: ...
    @property
    def _handle_list(self) -> HandleList | None: ...
    @property
    def _handler(self) -> object: ...
    @property
    def _original_handler(self) -> object: ...
    @property
    def _outer_ledger(self) -> Self | None: ...
    @property
    def _failures_before(self) -> int: ...
    def _activate(self) -> None:
        """Make this the current context of the running thread or task."""
    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None: ...
    def _leave(self, error: BaseException | None, in_order: bool, /) -> BaseException | None:
        """As in UninterruptibleExit, once the context is closed. It is skipped for a context that
        revokes, if it has no handles and nothing went wrong."""
    def _refuse(self, verb: str, /) -> NoReturn:
        """A subclass defines this. It raises the error for a second entry."""

class ReusableContext:
    """What enters and leaves the cycles of a workspace, one at a time."""

    _entry: tuple[Context, object, Pool]
    """As in Context: a new context for the cycle, the workspace's place and its pool."""
    _settled: bool
    """Whether to skip `_leave` for a cycle that has no handles, if nothing went wrong."""

    @property
    def _cycle_count(self) -> int:
        """How many cycles have been entered."""
    @property
    def _closed(self) -> bool: ...
    def _close(self) -> None:
        """Refuse any more cycles."""
    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None: ...
    def _leave(
        self, error: BaseException | None, in_order: bool, cycle: Any, /
    ) -> BaseException | None:
        """As in Context. No other cycle can begin until it has returned."""
    def _refuse(self, verb: str, /) -> NoReturn:
        """A subclass defines this. It raises the error for "entered", "left" or "closed"."""

@final
class Method:
    """A method of a Handle that calls NumPy with no frame of Tenure's in between, so that NumPy's
    warnings name the user's line. It has a `__dict__`, as a function has."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Handle:
    """The base of what a scope can revoke."""

    _data: Any
    _cancel_warning: Any  # None at first
    _origin: Any  # for a view, a weak reference to the handle that it was first taken from
    @property
    def _made(self) -> str: ...
    @property
    def _is_scoped(self) -> bool: ...
    @property
    def _leases(self) -> Any: ...
    def _set_leases_once(self, leases: _Value, /) -> _Value:
        """Set `_leases` unless another thread has, and return its value."""
    def _move_out(self) -> None:
        """Move to the nearest open list outside its current one."""
    def _leave(self) -> None:
        """Remove the handle from its list."""

@final
class HandleList:
    """The handles of one scope, held weakly."""

    def members(self) -> list[Any]:
        """The handles, in the order that they were added."""

@final
class Tracer:
    """See allocator/tracer.h. It stops when this object dies."""

    def stop(self) -> None: ...
    def read(self) -> tuple[bytearray, list[str]]:
        """Return a copy of the struct, and the line of each of its rows."""

def start_record() -> bool:
    """Start this process's record for `tenure run --report`. Return whether it has one."""

def leave_trace(json: bytes, /) -> None:
    """Put a trace in that record, for the supervisor to save."""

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
    """Create a pool. With `overflow` (0 or more), it is a workspace's pool. With `folder`, an
    absolute path, its memory is a new file there: `path`, or else a scratch file."""

def set_stack_hooks(
    get_current: Callable[[], object],
    set_current: Callable[[Any], object],
    process_state: object,
    process_account: Account,
    process_handler: object,
    installed_handler: object,
    host_root: Account,
    root_handler: object,
    /,
) -> None:
    """Set what every Context uses: the methods of the ContextVar that holds the top of the stack,
    and the accounts and NumPy handlers that apply outside every context, under `install`, and in a
    context that suspends the others. `process_state.installed` says whether `install` applies."""

def first_open(context: Context | None, /) -> Context | None:
    """The first open one of `context` and its ancestors. A task can outlive its contexts."""

def current_account(place: object, /) -> Account:
    """The account to charge for a new allocation on a CudaPlace, or for None on the host."""

def is_managed() -> bool:
    """Whether Tenure serves other libraries' allocations in the running thread or task."""

def new_handle(kind: type[_Handle], data: object, handles: HandleList | None, /) -> _Handle:
    """Create a handle at the calling line, on the first open list from `handles` outwards."""

def set_method_hooks(
    outside_handler: object,
    failed: Callable[[BaseException, int], None],
    wrap: Callable[[Any], Any],
    /,
) -> None:
    """Set what every Method uses. `outside_handler` is NumPy's allocator outside every context.
    `failed` gets an error and the `failure_count` from before the call. `wrap` turns NumPy's result
    into the method's."""

def set_always_wrap(always: bool, /) -> None:
    """Make every Method call `wrap` even for a plain array, and not create the handle itself."""

def make_method(
    plan: Callable[..., object], operator: object, order: int, reuse: object = ..., /
) -> Method:
    """`plan` takes the method's arguments, and returns the function to call, its arguments, its
    keywords, and what to do with its result. If the operands are plain, `plan` is skipped and
    `operator` is called. An `operator` of Ellipsis means the ufunc of an `__array_ufunc__` call.
    `order` is 1 for a reflected operator, 2 for one in place, and otherwise 0. `reuse` is asked
    first if an operand may be a temporary: see `reusing_call` in _array/temporaries.py."""

def make_cupy_hook(
    cuda: dict[str, Any],
    runtime: dict[str, Any],
    gpus: dict[int, Any],
    slow_path: Callable[[int], Any],
    finish: Callable[[Any, int, Buffer | None], Any],
    /,
) -> Callable[[int], Any]:
    """Create an allocator for CuPy. `cuda` and `runtime` are the dictionaries of `cupy.cuda` and
    `cupy.cuda.runtime`. It serves managed requests on the default stream of `gpus`, and passes all
    others to `slow_path`. If the buffer belongs to another stream, it calls `finish` with the GPU,
    the size and the buffer; if the allocation failed, with None for the buffer."""

def file_at(address: int, /) -> tuple[bytes, int] | None:
    """The file that Tenure has mapped at an address, and the offset in it."""

def open_file(path: str, flags: int, /) -> object:
    """A `tenure._util.user_files.File`. It opens only regular files: others raise OSError."""

def make_immortal(value: _Value, /) -> _Value:
    """On a free-threaded Python, stop counting the references to a new object that lasts as long as
    the process, so that threads do not take turns at its count. Return the object."""

def trim_malloc() -> None:
    """Have the C library return its own free pages to the system."""

def set_ram(size: int, /) -> None:
    """Say how much RAM the process may use. The host's cache takes a small share of it."""

def malloc_in_use() -> int:
    """The bytes that the C library has handed out, from an arbitrary zero."""

def inject_faults(first: int, lasting: bool, /) -> int:
    """Fail the `first` step from now that can fail, in any thread, and if `lasting` every later
    one. 0 turns that off. Returns how many such steps there were since the last call."""

def should_inject_fault() -> bool:
    """Count a step that can fail, and say whether it must."""

def get_numpy_handler() -> object:
    """NumPy's allocator in this contextvars context. To restore it later, read it first and set the
    new one inside the `try`, because Ctrl-C can arrive before a call's result is stored."""

def set_numpy_handler(
    handler: object, set_variable: Callable[[Any], object] = ..., value: object = ..., /
) -> object:
    """Set NumPy's allocator in this contextvars context (None for its default), and return the old
    one. Given a ContextVar's `set` and a value, set that too, with no finalizer in between."""

def set_variable(set_variable: Callable[[Any], object], value: object, /) -> None:
    """Call a ContextVar's `set` with the collector off, as `set_numpy_handler` does."""

def leased_array(array: NDArray[Any], lease: object, /) -> NDArray[Any]:
    """An array over the same memory whose base is `lease`, which must keep `array` alive. A view
    would not do: NumPy's views of a view skip to the memory's owner."""

def set_library_files(library: tuple[str, ...], installed: tuple[str, ...], /) -> None:
    """Set the path prefixes, once. Files under `library` never count as the user's code. For an
    allocation in a file under `installed`, a trace also finds the user's line that led to it."""

def calling_line() -> str:
    """The line of the user's code that led here, as "file:line"."""

def collect_garbage() -> None:
    """Like `gc.collect`, but on a free-threaded Python it waits for another thread's collection."""

def failure_count() -> int:
    """How many allocations have failed, in all threads."""

def last_failure(
    of_any_thread: bool, /
) -> tuple[int, int, int, int, int, list[tuple[int, str]], int, str]:
    """The last failed allocation: its size, a tn_cause, the id of the account or pool at fault, the
    source's error code, the bytes live there, the lines that held the most, its number and line."""
