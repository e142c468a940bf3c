"""The stack of open memory contexts, and the NumPy allocator that follows it."""

import functools
import inspect
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any, ClassVar, NoReturn, ParamSpec, Self, TypeVar

from _tenure_run.cells import name_line
from tenure import _core
from tenure._backends.cuda import CudaPlace
from tenure._backends.cuda.cupy import hooks
from tenure._contexts.failure_notes import add_failure_note, note_or_replace
from tenure._contexts.failures import last_failure
from tenure._errors import InvalidType, TenureError
from tenure._util.frames import calling_line

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# NumPy keeps its allocator in a ContextVar too, so a task inherits the two together.
current_context: ContextVar["MemoryContext | None"] = ContextVar("tenure.context", default=None)
_core.make_immortal(current_context)
_set_current = _core.make_immortal(current_context.set)  # call it only through set_numpy_handler


class _ProcessState:
    """What applies outside every context: the settings of `install`, if any."""

    def __init__(self) -> None:
        self.account = _core.host.open()
        self.account.close()  # a closed account forwards requests, and `install` redirects them
        self.handler = _core.make_immortal(self.account.numpy_handler())
        # A second handler for the same account. Its identity shows that `install` set it.
        self.installed_handler = _core.make_immortal(self.account.numpy_handler())
        self.installed = False


process_state = _core.make_immortal(_ProcessState())
_core.set_stack_hooks(
    _core.make_immortal(current_context.get),
    _set_current,
    process_state,
    process_state.account,
    process_state.handler,
    process_state.installed_handler,
    _core.host,
    _core.make_immortal(_core.host.numpy_handler()),
)


def _make_numpys_variable_immortal() -> None:
    """Setting any ContextVar takes a reference to each of the others that have a value."""
    empty = Context()
    empty.run(_core.set_numpy_handler, process_state.handler)
    for variable in empty:
        _core.make_immortal(variable)


_make_numpys_variable_immortal()


class MemoryContext(_core.Context):
    """A context manager inside which NumPy allocates from Tenure. It can be entered once."""

    _kind: ClassVar[str]
    _revokes: ClassVar[bool] = False  # has its own list of handles
    _suspends: ClassVar[bool] = False  # hides the contexts around it
    _place: CudaPlace | None = None  # of its account, or None for the host

    def __init_subclass__(cls) -> None:
        _core.make_immortal(cls)  # each instance holds a reference to it

    def __init__(self) -> None:
        self._line = calling_line()

    def __enter__(self) -> Self:
        if self._entered:
            self._refuse("entered")
        hooks.attach()
        self._entry = self._revokes, self._suspends, self._place, self._open_account()
        return self

    def __copy__(self) -> Self:
        if self._entered:
            return self  # a shallow copy would share all that it has recorded
        copy = type(self).__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        if self._entered:
            raise InvalidType(f"cannot pickle this {self._kind}, since it has been entered")
        return vars(self)

    def _name(self) -> str:
        return f"the {self._kind} at {name_line(self._line)}"

    def _refuse(self, verb: str, /) -> NoReturn:
        raise TenureError(f"{self._name()} was {verb} before: create a new one")

    def _leave(self, error: BaseException | None, in_order: bool, /) -> BaseException | None:
        exit_error = self._end(error)
        if not in_order:
            return TenureError(
                f"{self._name()} was left out of order, or in another thread or task.\n"
                "A context must not span a generator's yield."
            )
        return exit_error if error is None else note_or_replace(error, since=self._failures_before)

    def _open_account(self) -> _core.Account | None:
        """Called on entry, before the context is on the stack. The account is closed on exit."""
        return None

    def _end(self, error: BaseException | None) -> TenureError | None:
        """Called after the context closes, again if Ctrl-C cut it short. Returns any error."""
        return None


def set_installed_handler() -> object:
    """Give NumPy the handler of `install` in the running thread or task, unless a context is open.

    Returns the handler that it replaced, or None if there is none to restore.
    """
    if current_context.get():
        return None
    previous = _core.set_numpy_handler(process_state.installed_handler)
    return None if previous is process_state.installed_handler else previous


def leave_all_contexts() -> None:
    """Put a copied `contextvars` context outside every memory context, and outside `install`."""
    if context := current_context.get():
        _core.set_numpy_handler(context._original_handler, _set_current, None)
    if _core.get_numpy_handler() in (process_state.handler, process_state.installed_handler):
        _core.set_numpy_handler(None)


class _Unmanaged(MemoryContext):
    _kind = "unmanaged context"
    _suspends = True


def unmanaged() -> MemoryContext:
    """Return a context that suspends all the contexts around it, and `install`.

    Inside it, NumPy uses its own allocator. A new `Array` is still counted on the ledger, but it
    joins no outer scope, workspace or budget.

    Returns
    -------
    context manager
        It can be entered once.

    Examples
    --------
    >>> with tn.budget("1KiB"), tn.unmanaged():
    ...     table = np.ones(100_000)
    >>> tn.locate(table) is None
    True
    """
    return _Unmanaged()


def carry(fn: Callable[_Arguments, _Result], /) -> Callable[_Arguments, _Result]:
    """Wrap a function so that it runs inside the contexts that are open now, in any thread.

    A new thread starts outside every context. Use this to hand work to a thread pool.

    Parameters
    ----------
    fn : callable
        A plain function: not a generator function or a coroutine function.

    Returns
    -------
    callable
        It takes the arguments of `fn`, and several threads can call it at once. It skips any
        context that has ended by the time of the call.

    Raises
    ------
    TypeError
        If `fn` is not a plain function.

    Examples
    --------
    >>> from concurrent.futures import ThreadPoolExecutor
    >>> with tn.budget("1MiB") as budget, ThreadPoolExecutor() as pool:
    ...     arrays = list(pool.map(tn.carry(np.empty), [100, 200]))
    >>> budget.peak
    2400
    """
    if not callable(fn) or is_generator_function(fn) or inspect.iscoroutinefunction(fn):
        raise InvalidType(f"carry needs a function that does its work when called, not {fn!r}")
    carried = current_context.get()

    @functools.wraps(fn, updated=())
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        context = _core.first_open(carried)
        if not context:
            return fn(*args, **kwargs)
        failures = _core.failure_count()
        previous_context, previous_handler = current_context.get(), _core.get_numpy_handler()
        try:
            context._activate()
            return fn(*args, **kwargs)
        except MemoryError as error:  # its future may be read only after the context has ended
            if isinstance(add_failure_note(error, since=failures), OSError):
                raise last_failure() from error  # a full disk, as in `note_or_replace`
            raise
        finally:
            _core.set_numpy_handler(previous_handler, _set_current, previous_context)

    return run


def is_generator_function(function: object) -> bool:
    """Whether calling `function` only creates a generator, whose body runs later."""
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
