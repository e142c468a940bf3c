"""Runs Tenure's own operations under the right NumPy allocator."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tenure import _core
from tenure._contexts.failure_notes import reported_failure
from tenure._contexts.failures import failure_error
from tenure._contexts.stack import current_context, process_state
from tenure._util.frames import clear_library_frames

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _handler_to_set() -> object:
    """The handler that makes NumPy allocate from Tenure, or None if it already does."""
    context = current_context.get()
    if context is None:
        return process_state.handler
    return context._handler if context._suspends else None


def untracked(work: Callable[..., _Result], /, *args: object) -> _Result:
    """Call `work` under NumPy's default allocator.

    This is not a context manager, because Ctrl-C could skip its `__exit__`.
    """
    previous_handler = _core.get_numpy_handler()
    try:
        _core.set_numpy_handler(None)
        return work(*args)
    finally:
        _core.set_numpy_handler(previous_handler)


def raise_allocation_failure(error: BaseException, since: int) -> None:
    """Raise `OutOfMemory` if `error` reports one of Tenure's allocation failures.

    Call it for every error that leaves an operation. `since` is the earlier `failure_count()`.
    """
    clear_library_frames(error)
    if failure := reported_failure(error, since=since):
        raise failure_error(failure) from None


def managed(operation: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Charge an operation's NumPy allocations to the ledger, even outside any context.

    If one of them fails, the operation raises `OutOfMemory`.
    """

    @functools.wraps(operation)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        failures, handler = _core.failure_count(), _handler_to_set()
        previous_handler = handler and _core.get_numpy_handler()
        try:
            if handler:
                _core.set_numpy_handler(handler)
            return operation(*args, **kwargs)
        except BaseException as error:
            raise_allocation_failure(error, failures)
            raise
        finally:
            if handler:
                _core.set_numpy_handler(previous_handler)

    for cell in run.__closure__:  # type: ignore[attr-defined]  # each call takes references to them
        _core.make_immortal(cell)
    return _core.make_immortal(run)
