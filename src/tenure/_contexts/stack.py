"""The stack of open contexts, and NumPy's allocator under it."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import ClassVar, ParamSpec, Self, TypeVar

from tenure import _core
from tenure._backends.cuda import CudaPlace
from tenure._backends.cuda.cupy import hooks
from tenure._contexts.failures import (
    add_failure_note,
    explain,
    failure_behind,
    failure_error,
    last_failure,
)
from tenure._errors import InvalidType, TenureError
from tenure._util.frames import calling_line, clear_library_frames

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# NumPy keeps its allocator in a ContextVar too, so a task inherits the two together.
current_context: ContextVar["MemoryContext | None"] = ContextVar("tenure.context", default=None)
_set_top = current_context.set  # only through set_numpy_handler


class _Outside:
    """What lies around the outermost context: the process, which `install` may be managing."""

    def __init__(self) -> None:
        self.account = _core.host.open()
        self.account.close()  # so that it passes every request on, to wherever it is redirected
        self.handler = self.account.numpy_handler()
        self.installed_handler = self.account.numpy_handler()  # the same, but known by its role
        self.installed = False


process_state = _Outside()
_ROOT_HANDLER = _core.host.numpy_handler()


class MemoryContext(_core.UninterruptibleExit):
    """A `with` context, inside which NumPy allocates from Tenure. It is entered once."""

    _kind: ClassVar[str]
    _revokes: ClassVar[bool] = False  # has handles of its own
    _suspends: ClassVar[bool] = False  # hides the contexts around it

    # A workspace enters a context in each cycle, with the processor's caches cold, so every step on
    # the way in and out counts. These defaults stand until a context has values of its own.
    _entered = False
    _open = False
    _parent: "MemoryContext | None" = None
    _outer_ledger: "MemoryContext | None" = (
        None  # the nearest around it with an account, or that suspends
    )
    _until_pruning = 2  # how many more contexts can be nested before `_prune` is due
    _handle_list: _core.HandleList | None = None  # where a new handle goes
    _place: CudaPlace | None = None
    _account: _core.Account | None = None  # in force for the host, or for `_place`
    _handler = process_state.handler  # over the host's account in force
    _foreign_handler: object = None  # NumPy's allocator without Tenure
    _failures_before = 0

    def __init__(self) -> None:
        self._line = calling_line()

    def __enter__(self) -> Self:
        if self._entered:
            raise TenureError(
                f"the {self._kind} at {self._line} was entered before: make a new one"
            )
        self._entered = True
        hooks.attach()
        if below := current_context.get():
            self._inherit(below)
        if self._revokes or self._suspends:
            self._handle_list = _core.open_handle_list(self._handle_list, self._suspends)
        self._account = self._open_account()
        if self._account and not self._place:
            self._handler = self._account.numpy_handler()
        elif self._suspends:
            self._handler = _ROOT_HANDLER
        self._failures_before = _core.failure_count()
        if not below and (own := _core.get_numpy_handler()) is not process_state.installed_handler:
            self._foreign_handler = own
        handler = self._foreign_handler if self._suspends else self._handler

        try:
            self._open = True
            _core.set_numpy_handler(handler, _set_top, self)
        except BaseException:  # such as Ctrl-C, after which no one would leave the context
            self._leave(None)
            raise
        return self

    def _leave(self, error: BaseException | None) -> BaseException | None:
        innermost = current_context.get()
        while innermost and innermost is not self and not innermost._open:
            innermost = innermost._parent
        self._open = False
        if innermost is self:  # if not, it stays on the stack, closed, and is passed over
            self._hand_back()
        if self._handle_list and (self._revokes or self._suspends):
            self._handle_list.close()
        if self._account:
            self._account.close()
        complaint = self._end(error)
        if innermost is not self:
            return TenureError(
                f"the {self._kind} at {self._line} was left out of order, or in another thread "
                "or task.\nA context must not span a generator's yield."
            )
        return complaint if error is None else explain(error, since=self._failures_before)

    def _inherit(self, below: "MemoryContext") -> None:
        self._foreign_handler = below._foreign_handler
        if parent := first_open(below):
            self._handle_list, self._handler = parent._handle_list, parent._handler
            self._link(parent)
            self._until_pruning = parent._until_pruning - 1
            if self._until_pruning < 0:
                self._prune()

    def _link(self, parent: "MemoryContext | None") -> None:
        self._parent = parent
        passes_on = parent and not (parent._account or parent._suspends)
        self._outer_ledger = parent._outer_ledger if parent and passes_on else parent

    def _prune(self) -> None:
        """Link past closed contexts, or tasks that each start the next would grow an endless chain.
        It waits until the chain could have doubled, so that a deep nest takes linear time."""
        chain = [self]
        while parent := first_open(chain[-1]._parent):
            chain.append(parent)
        for depth, context in enumerate(reversed(chain)):
            context._link(parent)
            context._until_pruning = 2 * len(chain) - depth - 1
            parent = context
        if self._handle_list:
            self._handle_list.link_past_closed()

    def _take_over(self) -> None:
        """Become the innermost context of this context."""
        handler = self._foreign_handler if self._suspends else self._handler
        _core.set_numpy_handler(handler, _set_top, self)

    def _hand_back(self) -> None:
        if self._parent and (outer := first_open(self._parent)):
            outer._take_over()
        else:
            installed = process_state.installed and process_state.installed_handler
            _core.set_numpy_handler(installed or self._foreign_handler, _set_top, None)

    def _open_account(self) -> _core.Account | None:
        """Called on entry, before the context is on the stack. The account is closed on exit."""
        return None

    def _end(self, error: BaseException | None) -> TenureError | None:
        """Called on exit, perhaps again, once the context is closed. Returns any error to raise."""
        return None


def first_open(context: MemoryContext | None) -> MemoryContext | None:
    """From `context` outwards. A task can outlive its contexts, so closed ones are passed over."""
    while context and not context._open:
        context = context._parent
    return context


def current_account(place: CudaPlace | None) -> _core.Account:
    context = current_context.get()
    while context:
        if context._open and context._suspends:
            return place.root if place else _core.host
        if context._open and context._account and context._place is place:
            return context._account
        context = context._outer_ledger
    return place.root if place else process_state.account


def is_managed() -> bool:
    """Whether other libraries' allocations come to Tenure here."""
    context = first_open(current_context.get())
    return not context._suspends if context else process_state.installed


def _ledger_handler() -> object:
    """What NumPy needs to allocate from Tenure, or None if it does so already."""
    context = current_context.get()
    if context is None:
        return process_state.handler
    return context._handler if context._suspends else None


def untracked(work: Callable[..., _Result], /, *args: object) -> _Result:
    """It is no context manager, whose `__exit__` Ctrl-C could skip."""
    own_handler = _core.get_numpy_handler()
    try:
        _core.set_numpy_handler(None)
        return work(*args)
    finally:
        _core.set_numpy_handler(own_handler)


def raise_allocation_failure(error: BaseException, since: int) -> None:
    """For any error that leaves an operation."""
    clear_library_frames(error)
    if failure := failure_behind(error, since=since):
        raise failure_error(failure) from None


def managed(operation: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Put an operation's NumPy allocations on the ledger, outside any context too, and raise their
    failures as OutOfMemory."""

    @functools.wraps(operation)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        failures, handler = _core.failure_count(), _ledger_handler()
        own_handler = handler and _core.get_numpy_handler()
        try:
            if handler:
                _core.set_numpy_handler(handler)
            return operation(*args, **kwargs)
        except BaseException as error:
            raise_allocation_failure(error, failures)
            raise
        finally:
            if handler:
                _core.set_numpy_handler(own_handler)

    return run


class _Unmanaged(MemoryContext):
    _kind = "unmanaged context"
    _suspends = True


def unmanaged() -> MemoryContext:
    """Return a context that suspends all the contexts around it, and `install`.

    NumPy uses its own allocator inside, and an `Array` joins no scope, workspace or budget.
    """
    return _Unmanaged()


def carry(fn: Callable[_Arguments, _Result], /) -> Callable[_Arguments, _Result]:
    """Return a function that runs `fn`, in any thread, inside the contexts that are open here.

    It can be called many times, and at once. Blocks that have ended by then are passed over.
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
        own_context, own_handler = current_context.get(), _core.get_numpy_handler()
        try:
            context._take_over()
            return fn(*args, **kwargs)
        except MemoryError as error:  # its future may never be read inside the context
            if isinstance(add_failure_note(error, since=failures), OSError):
                raise last_failure() from error  # as `explain` has it
            raise
        finally:
            _core.set_numpy_handler(own_handler, _set_top, own_context)

    return run


def is_generator_function(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
