"""The stack of open blocks (scopes and budgets), and NumPy's allocator under it."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import TracebackType
from typing import ClassVar, ParamSpec, Self, TypeVar

from tenure import _core
from tenure._backends.gpu import Gpu
from tenure._errors import OutOfMemory, TenureError
from tenure._frames import calling_line, clear_library_frames
from tenure._places import CPU
from tenure._sizes import format_size

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_NOTE = "Tenure: "
_HOST_HANDLER = _core.host.numpy_handler()

# NumPy keeps its allocator in a ContextVar too, so a task inherits the two together.
_top: ContextVar["Block | None"] = ContextVar("tenure.block", default=None)


class Block:
    """A `with` block, inside which NumPy allocates from Tenure. It is entered once."""

    _kind: ClassVar[str]

    def __init__(self) -> None:
        self._line = calling_line()
        self._entered = False
        self._open = False
        self._parent: Block | None = None
        self._handler = _HOST_HANDLER
        self._handler_outside: object = None  # NumPy's allocator outside every block
        self._refusals = 0

    def __enter__(self) -> Self:
        if self._entered:
            raise TenureError(
                f"the {self._kind} at {self._line} was entered before: make a new one"
            )
        self._entered = True
        # Link past closed blocks, or tasks that each start the next would grow an endless chain.
        inner: Block = self
        for outer in open_blocks():
            inner._parent = outer
            inner = outer
        inner._parent = None
        if self._parent:
            self._handler = self._parent._handler
        self._begin()
        self._open = True
        self._refusals = _core.refusal_count()
        top, previous = _top.get(), _core.set_numpy_handler(self._handler)
        self._handler_outside = top._handler_outside if top else previous
        _top.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # A bare MemoryError is Python's own, about memory that Tenure never saw.
        if (
            isinstance(error, MemoryError)
            and error.args
            and _is_refusal(error, since=self._refusals)
        ):
            error.add_note(_NOTE + explain_refusal())
        innermost = next(open_blocks(), None)
        self._open = False
        if innermost is self:  # if not, it stays on the stack, closed, and is passed over
            outer = next(open_blocks(), None)
            _core.set_numpy_handler(outer._handler if outer else self._handler_outside)
            _top.set(outer)
        self._end()
        if innermost is not self:
            raise TenureError(
                f"the {self._kind} at {self._line} was left out of order, or in another thread "
                "or task.\nA block must not span a generator's yield."
            )

    def _begin(self) -> None:
        """Called on entry, before the block is on the stack."""

    def _end(self) -> None:
        """Called on exit, once the block is closed."""

    def _account_for(self, place: str) -> _core.Account | None:
        """The account that this block puts in force for a place, if it does."""
        return None

    def _describe_limit(self, account_id: int) -> str | None:
        """This block's limit in words, if that account is its own."""
        return None


def open_blocks(innermost: Block | None = None) -> Iterator[Block]:
    """From a block, or from the top of the stack, outwards. A task can outlive its blocks, so
    closed ones are passed over."""
    block = innermost or _top.get()
    while block:
        if block._open:
            yield block
        block = block._parent


def current_account(gpu: Gpu | None) -> _core.Account:
    place, root = (gpu.place, gpu.root) if gpu else (CPU, _core.host)
    return next(filter(None, (block._account_for(place) for block in open_blocks())), root)


def _is_refusal(error: MemoryError, *, since: int) -> bool:
    """Whether `error` reports a refusal after the first `since`, and is not yet explained."""
    notes = getattr(error, "__notes__", ())
    explained = isinstance(error, OutOfMemory) or any(note.startswith(_NOTE) for note in notes)
    if explained or _core.refusal_count() == since:
        return False
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if shape is None or dtype is None:
        return True
    size: int = math.prod(shape) * dtype.itemsize
    return max(size, 1) == _core.last_refusal()[0]


def explain_refusal(gpu: Gpu | None = None) -> str:
    """This thread's last refusal, in words."""
    size, account_id, live, code = _core.last_refusal()
    failure = f"cannot allocate {format_size(size)} on {gpu.place if gpu else CPU}"
    if account_id:
        limits = (block._describe_limit(account_id) for block in open_blocks())
        limit = next(filter(None, limits), "a budget")
        return (
            f"{failure}: {limit} has {format_size(live)} live.\n"
            "Raise the limit, or free arrays sooner with tn.scope()."
        )
    if gpu:
        cause = gpu.explain_refusal(code)
    else:
        cause = f"the system refused ({os.strerror(code)})" if code else "that is too large"
    cached = (gpu.root if gpu else _core.host).stats()[2]
    gaps = f", with {format_size(cached)} unused between its arrays" if cached else ""
    return f"{failure}: {cause}, and Tenure has {format_size(live)} live there{gaps}."


def managed(operation: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Put an operation's NumPy allocations on the ledger, outside any block too, and raise their
    refusals as OutOfMemory."""

    @functools.wraps(operation)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        refusals = _core.refusal_count()
        outer = None if _top.get() else _core.set_numpy_handler(_HOST_HANDLER)
        try:
            return operation(*args, **kwargs)
        except BaseException as error:
            clear_library_frames(error)
            if isinstance(error, MemoryError) and _is_refusal(error, since=refusals):
                raise OutOfMemory(explain_refusal()) from None
            raise
        finally:
            if outer is not None:
                _core.set_numpy_handler(outer)

    return run
