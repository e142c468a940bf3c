"""The stack of open memory contexts, and the NumPy allocator that follows it."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import ClassVar, ParamSpec, Self, TypeVar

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
_ROOT_HANDLER = _core.make_immortal(_core.host.numpy_handler())


class MemoryContext(_core.UninterruptibleExit):
    """A context manager inside which NumPy allocates from Tenure. It can be entered once."""

    _kind: ClassVar[str]
    _revokes: ClassVar[bool] = False  # has its own list of handles
    _suspends: ClassVar[bool] = False  # hides the contexts around it

    # A workspace enters a context in every cycle, with cold CPU caches, so entry and exit must be
    # cheap: these class defaults save assignments in `__init__`. The C core reads some by name.
    _entered = False
    _open = False
    _parent: "MemoryContext | None" = None
    _outer_ledger: "MemoryContext | None" = None  # nearest ancestor with an account or `_suspends`
    _depth_before_prune = 2  # how many more contexts can be nested before `_prune` runs
    _handle_list: _core.HandleList | None = None  # where a new handle goes
    _place: CudaPlace | None = None
    _account: _core.Account | None = None  # its own, on `_place` or else on the host
    _handler = process_state.handler  # NumPy's handler for the current host account
    _original_handler: object = None  # NumPy's handler before Tenure replaced it
    _failures_before = 0

    def __init__(self) -> None:
        self._line = calling_line()

    def __enter__(self) -> Self:
        if self._entered:
            raise TenureError(
                f"the {self._kind} at {name_line(self._line)} was entered before: create a new one"
            )
        self._entered = True
        hooks.attach()
        if outer := current_context.get():
            self._inherit(outer)
        if self._revokes or self._suspends:
            self._handle_list = _core.open_handle_list(self._handle_list, self._suspends)
        self._account = self._open_account()
        if self._account and not self._place:
            self._handler = self._account.numpy_handler()
        elif self._suspends:
            self._handler = _ROOT_HANDLER
        self._failures_before = _core.failure_count()
        if (
            not outer
            and (found := _core.get_numpy_handler()) is not process_state.installed_handler
        ):
            self._original_handler = found
        handler = self._original_handler if self._suspends else self._handler

        try:
            self._open = True
            _core.set_numpy_handler(handler, _set_current, self)
        except BaseException:  # such as Ctrl-C: `with` calls no `__exit__` if `__enter__` raises
            self._leave(None)
            raise
        return self

    def _leave(self, error: BaseException | None) -> BaseException | None:
        innermost = current_context.get()
        while innermost and innermost is not self and not innermost._open:
            innermost = innermost._parent
        self._open = False
        if innermost is self:  # otherwise it stays on the stack, closed, and is skipped
            self._activate_parent()
        if self._handle_list and (self._revokes or self._suspends):
            self._handle_list.close()
        if self._account:
            self._account.close()
        exit_error = self._end(error)
        if innermost is not self:
            return TenureError(
                f"the {self._kind} at {name_line(self._line)} was left out of order, or in "
                "another thread or task.\nA context must not span a generator's yield."
            )
        return exit_error if error is None else note_or_replace(error, since=self._failures_before)

    def _inherit(self, outer: "MemoryContext") -> None:
        self._original_handler = outer._original_handler
        if parent := first_open(outer):
            self._handle_list, self._handler = parent._handle_list, parent._handler
            self._link(parent)
            self._depth_before_prune = parent._depth_before_prune - 1
            if self._depth_before_prune < 0:
                self._prune()

    def _link(self, parent: "MemoryContext | None") -> None:
        self._parent = parent
        is_transparent = parent and not (parent._account or parent._suspends)
        self._outer_ledger = parent._outer_ledger if parent and is_transparent else parent

    def _prune(self) -> None:
        """Unlink closed ancestors. Otherwise tasks that each start the next grow an endless chain.

        It runs only when the chain may have doubled, so that deep nesting takes linear time.
        """
        chain = [self]
        while parent := first_open(chain[-1]._parent):
            chain.append(parent)
        for depth, context in enumerate(reversed(chain)):
            context._link(parent)
            context._depth_before_prune = 2 * len(chain) - depth - 1
            parent = context
        if self._handle_list:
            self._handle_list.link_past_closed()

    def _activate(self) -> None:
        """Make this the current context of the running thread or task."""
        handler = self._original_handler if self._suspends else self._handler
        _core.set_numpy_handler(handler, _set_current, self)

    def _activate_parent(self) -> None:
        if self._parent and (outer := first_open(self._parent)):
            outer._activate()
        else:
            installed = process_state.installed and process_state.installed_handler
            _core.set_numpy_handler(installed or self._original_handler, _set_current, None)

    def _open_account(self) -> _core.Account | None:
        """Called on entry, before the context is on the stack. The account is closed on exit."""
        return None

    def _end(self, error: BaseException | None) -> TenureError | None:
        """Called after the context closes, again if Ctrl-C cut it short. Returns any error."""
        return None


def first_open(context: MemoryContext | None) -> MemoryContext | None:
    """The first open one of `context` and its ancestors. A task can outlive its contexts."""
    while context and not context._open:
        context = context._parent
    return context


def current_account(place: CudaPlace | None) -> _core.Account:
    """The account to charge for a new allocation on `place`, which is None for the host."""
    context = current_context.get()
    while context:
        if context._open and context._suspends:
            return place.root if place else _core.host
        if context._open and context._account and context._place is place:
            return context._account
        context = context._outer_ledger
    return place.root if place else process_state.account


def is_managed() -> bool:
    """Whether Tenure serves other libraries' allocations in the running thread or task."""
    context = first_open(current_context.get())
    return not context._suspends if context else process_state.installed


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
        context = first_open(carried)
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
