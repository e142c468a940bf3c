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
        self._outer_handler: object = None

    def __enter__(self) -> Self:
        if self._entered:
            raise TenureError(
                f"the {self._kind} at {self._line} was entered before: make a new one"
            )
        self._entered = True
        self._parent = _top.get()
        if self._parent:
            self._handler = self._parent._handler
        self._begin()
        self._open = True
        _core.take_refusal()  # an earlier one explains nothing that fails in here
        self._outer_handler = _core.set_numpy_handler(self._handler)
        _top.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, MemoryError) and (reason := explain_refusal(error)):
            error.add_note(f"Tenure: {reason}")
        innermost = next(open_blocks(), None)
        self._open = False
        # Blocks that were left out of order stay on the stack, closed, until they come to the top.
        while (top := _top.get()) and not top._open:
            _core.set_numpy_handler(top._outer_handler)
            _top.set(top._parent)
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


def explain_refusal(error: MemoryError, gpu: Gpu | None = None) -> str | None:
    """Say why Tenure refused the allocation behind `error`; None if it did not."""
    refusal = _core.take_refusal()
    if refusal is None:
        return None
    size, account_id, live, code = refusal
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if (
        shape is not None
        and dtype is not None
        and max(math.prod(shape) * dtype.itemsize, 1) != size
    ):
        return None  # NumPy says what it asked for, and this refusal is an older one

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
        outer = None if _top.get() else _core.set_numpy_handler(_HOST_HANDLER)
        try:
            return operation(*args, **kwargs)
        except BaseException as error:
            clear_library_frames(error)
            if isinstance(error, MemoryError) and (reason := explain_refusal(error)):
                raise OutOfMemory(reason) from None
            raise
        finally:
            if outer is not None:
                _core.set_numpy_handler(outer)

    return run
