"""Adds the cause of an allocation failure, as a note, to the MemoryError that NumPy raises."""

import math
import traceback

from tenure import _core
from tenure._contexts.failures import AllocationFailure, failure_error
from tenure._errors import NoFileSpace, OutOfMemory

_NOTE = "Tenure: "
_MAX_CAUSES = 16


def reported_failure(error: BaseException, *, since: int) -> AllocationFailure | None:
    """The allocation failure that `error` reports, ignoring the first `since` failures."""
    if not isinstance(error, MemoryError) or isinstance(error, OutOfMemory):
        return None
    for of_any_thread in False, True:  # an error can come from a worker, through a future
        failure = AllocationFailure(*_core.last_failure(of_any_thread))
        if failure.number > since and _matches(error, failure, same_thread=not of_any_thread):
            return failure
    return None


def _matches(error: MemoryError, failure: AllocationFailure, *, same_thread: bool) -> bool:
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if shape is not None and dtype is not None:
        return bool(max(math.prod(shape) * dtype.itemsize, 1) == failure.size)
    if same_thread and error.args:
        return True
    # A bare MemoryError may be Python's own, about memory that Tenure never saw.
    frames = traceback.walk_tb(error.__traceback__)
    return any(f"{frame.f_code.co_filename}:{line}" == failure.line for frame, line in frames)


def add_failure_note(error: BaseException, *, since: int) -> OutOfMemory | None:
    """Add the note to `error`, or to the MemoryError from which another library raised `error`.

    Returns Tenure's own error for the failure, if it is `error` itself that reports it.
    """
    each: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if each is None:
            break
        if failure := reported_failure(each, since=since):
            cause = failure_error(failure)
            if not any(note.startswith(_NOTE) for note in getattr(each, "__notes__", ())):
                each.add_note(f"{_NOTE}{cause}")
            return cause if each is error else None
        each = each.__cause__
    return None


def note_or_replace(error: BaseException, *, since: int) -> OSError | None:
    """Add the note. If the cause is a full disk, also return the OSError to raise instead.

    NumPy raises MemoryError for both, since it cannot tell them apart.
    """
    cause = add_failure_note(error, since=since)
    if not isinstance(cause, NoFileSpace):
        return None
    cause.__cause__ = error
    return cause
