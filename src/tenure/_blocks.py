"""The stack of open blocks, and NumPy's allocator under it."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import ClassVar, ParamSpec, Self, TypeVar

from tenure import _core
from tenure._backends.cupy import hooks
from tenure._backends.gpu import CudaPlace
from tenure._errors import InvalidType, TenureError
from tenure._frames import calling_line, clear_library_frames
from tenure._refusals import annotate, explain, last_refusal, refusal_behind, refusal_error

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# NumPy keeps its allocator in a ContextVar too, so a task inherits the two together.
top: ContextVar["Block | None"] = ContextVar("tenure.block", default=None)
_set_top = top.set  # only through set_numpy_handler


class _Outside:
    """What lies around the outermost block: the process, which `install` may be managing."""

    def __init__(self) -> None:
        self.account = _core.host.open()
        self.account.close()  # so that it passes every request on, to wherever it is redirected
        self.handler = self.account.numpy_handler()
        self.installed_handler = self.account.numpy_handler()  # the same, but known by its role
        self.installed = False


outside = _Outside()
_ROOT_HANDLER = _core.host.numpy_handler()


class Block(_core.Exiting):
    """A `with` block, inside which NumPy allocates from Tenure. It is entered once."""

    _kind: ClassVar[str]
    _revokes: ClassVar[bool] = False  # has handles of its own
    _suspends: ClassVar[bool] = False  # hides the blocks around it

    # A workspace enters a block in each cycle, with the processor's caches cold, so every step on
    # the way in and out counts. These defaults stand until a block has values of its own.
    _entered = False
    _open = False
    _parent: "Block | None" = None
    _outer_ledger: "Block | None" = None  # the nearest around it with an account, or that suspends
    _until_pruning = 2  # how many more blocks can be nested before `_prune` is due
    _roll: _core.Roll | None = None  # where a new handle goes
    _place: CudaPlace | None = None
    _account: _core.Account | None = None  # in force for the host, or for `_place`
    _handler = outside.handler  # over the host's account in force
    _foreign_handler: object = None  # NumPy's allocator without Tenure
    _refusals = 0

    def __init__(self) -> None:
        self._line = calling_line()

    def __enter__(self) -> Self:
        if self._entered:
            raise TenureError(
                f"the {self._kind} at {self._line} was entered before: make a new one"
            )
        self._entered = True
        hooks.attach()
        if below := top.get():
            self._inherit(below)
        if self._revokes or self._suspends:
            self._roll = _core.open_roll(self._roll, self._suspends)
        self._account = self._open_account()
        if self._account and not self._place:
            self._handler = self._account.numpy_handler()
        elif self._suspends:
            self._handler = _ROOT_HANDLER
        self._refusals = _core.refusal_count()
        if not below and (own := _core.get_numpy_handler()) is not outside.installed_handler:
            self._foreign_handler = own
        handler = self._foreign_handler if self._suspends else self._handler

        try:
            self._open = True
            _core.set_numpy_handler(handler, _set_top, self)
        except BaseException:  # such as Ctrl-C, after which no one would leave the block
            self._leave(None)
            raise
        return self

    def _leave(self, error: BaseException | None) -> BaseException | None:
        innermost = top.get()
        while innermost and innermost is not self and not innermost._open:
            innermost = innermost._parent
        self._open = False
        if innermost is self:  # if not, it stays on the stack, closed, and is passed over
            self._hand_back()
        if self._roll and (self._revokes or self._suspends):
            self._roll.close()
        if self._account:
            self._account.close()
        complaint = self._end(error)
        if innermost is not self:
            return TenureError(
                f"the {self._kind} at {self._line} was left out of order, or in another thread "
                "or task.\nA block must not span a generator's yield."
            )
        return complaint if error is None else explain(error, since=self._refusals)

    def _inherit(self, below: "Block") -> None:
        self._foreign_handler = below._foreign_handler
        if parent := first_open(below):
            self._roll, self._handler = parent._roll, parent._handler
            self._link(parent)
            self._until_pruning = parent._until_pruning - 1
            if self._until_pruning < 0:
                self._prune()

    def _link(self, parent: "Block | None") -> None:
        self._parent = parent
        passes_on = parent and not (parent._account or parent._suspends)
        self._outer_ledger = parent._outer_ledger if parent and passes_on else parent

    def _prune(self) -> None:
        """Link past closed blocks, or tasks that each start the next would grow an endless chain.
        It waits until the chain could have doubled, so that a deep nest takes linear time."""
        chain = [self]
        while parent := first_open(chain[-1]._parent):
            chain.append(parent)
        for depth, block in enumerate(reversed(chain)):
            block._link(parent)
            block._until_pruning = 2 * len(chain) - depth - 1
            parent = block
        if self._roll:
            self._roll.link_past_closed()

    def _take_over(self) -> None:
        """Become the innermost block of this context."""
        handler = self._foreign_handler if self._suspends else self._handler
        _core.set_numpy_handler(handler, _set_top, self)

    def _hand_back(self) -> None:
        if self._parent and (outer := first_open(self._parent)):
            outer._take_over()
        else:
            installed = outside.installed and outside.installed_handler
            _core.set_numpy_handler(installed or self._foreign_handler, _set_top, None)

    def _open_account(self) -> _core.Account | None:
        """Called on entry, before the block is on the stack. The account is closed on exit."""
        return None

    def _end(self, error: BaseException | None) -> TenureError | None:
        """Called on exit, perhaps again, once the block is closed. Returns any error to raise."""
        return None


def first_open(block: Block | None) -> Block | None:
    """From `block` outwards. A task can outlive its blocks, so closed ones are passed over."""
    while block and not block._open:
        block = block._parent
    return block


def current_account(place: CudaPlace | None) -> _core.Account:
    block = top.get()
    while block:
        if block._open and block._suspends:
            return place.root if place else _core.host
        if block._open and block._account and block._place is place:
            return block._account
        block = block._outer_ledger
    return place.root if place else outside.account


def is_managed() -> bool:
    """Whether other libraries' allocations come to Tenure here."""
    block = first_open(top.get())
    return not block._suspends if block else outside.installed


def _ledger_handler() -> object:
    """What NumPy needs to allocate from Tenure, or None if it does so already."""
    block = top.get()
    if block is None:
        return outside.handler
    return block._handler if block._suspends else None


def off_the_ledger(work: Callable[..., _Result], /, *args: object) -> _Result:
    """It is no context manager, whose `__exit__` Ctrl-C could skip."""
    own_handler = _core.get_numpy_handler()
    try:
        _core.set_numpy_handler(None)
        return work(*args)
    finally:
        _core.set_numpy_handler(own_handler)


def raise_if_refused(error: BaseException, since: int) -> None:
    """For any error that leaves an operation."""
    clear_library_frames(error)
    if refusal := refusal_behind(error, since=since):
        raise refusal_error(refusal) from None


def managed(operation: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Put an operation's NumPy allocations on the ledger, outside any block too, and raise their
    refusals as OutOfMemory."""

    @functools.wraps(operation)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        refusals, handler = _core.refusal_count(), _ledger_handler()
        own_handler = handler and _core.get_numpy_handler()
        try:
            if handler:
                _core.set_numpy_handler(handler)
            return operation(*args, **kwargs)
        except BaseException as error:
            raise_if_refused(error, refusals)
            raise
        finally:
            if handler:
                _core.set_numpy_handler(own_handler)

    return run


class _Unmanaged(Block):
    _kind = "unmanaged block"
    _suspends = True


def unmanaged() -> Block:
    """Return a block that suspends all the blocks around it, and `install`.

    NumPy uses its own allocator inside, and an `Array` joins no scope, workspace or budget.
    """
    return _Unmanaged()


def carry(fn: Callable[_Arguments, _Result], /) -> Callable[_Arguments, _Result]:
    """Return a function that runs `fn`, in any thread, inside the blocks that are open here.

    It can be called many times, and at once. Blocks that have ended by then are passed over.
    """
    if not callable(fn) or runs_later(fn) or inspect.iscoroutinefunction(fn):
        raise InvalidType(f"carry needs a function that does its work when called, not {fn!r}")
    carried = top.get()

    @functools.wraps(fn, updated=())
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        block = first_open(carried)
        if not block:
            return fn(*args, **kwargs)
        refusals = _core.refusal_count()
        own_block, own_handler = top.get(), _core.get_numpy_handler()
        try:
            block._take_over()
            return fn(*args, **kwargs)
        except MemoryError as error:  # its future may never be read inside the block
            if isinstance(annotate(error, since=refusals), OSError):
                raise last_refusal() from error  # as `explain` has it
            raise
        finally:
            _core.set_numpy_handler(own_handler, _set_top, own_block)

    return run


def runs_later(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
