"""Fails each of a function's allocations, copies and file writes in turn."""

import errno
import functools
from collections.abc import Callable

from tenure import _core
from tenure._contexts import budget
from tenure._errors import InvalidValue, TenureError
from tenure._util.sizes import MAX_SIZE
from tenure.testing import _counters
from tenure.testing._counters import Watches
from tenure.testing._growth import Schedule
from tenure.testing._leaks import assert_no_leaks, repeating
from tenure.testing._measure import watch_growth

MAX_STEPS = 5000

# A failure that is planned comes on every call, and the first check has filled the caches.
_FOR_EACH_FAILURE = Schedule(calls=1, warmup=2000)


def sweep_failures(fn: Callable[[], object], *, watch: Watches | None = None) -> int:
    """Call `fn` with its Nth allocation, GPU copy or file write failing, for every N.

    These are Tenure's, and NumPy's and CuPy's arrays. Each fails once, and then together with all
    that follow it. `fn` may recover, or raise the error that it met or one caused by
    that. Any other error is an AssertionError, and any leak a LeakError: see `assert_no_leaks`.

    Returns the number of steps that it failed.
    """
    __tracebackhide__ = True
    with budget(MAX_SIZE):  # which brings NumPy's and CuPy's allocations to Tenure
        assert_no_leaks(fn, watch=watch)
        with repeating():
            _check_size(_attempt(fn, MAX_SIZE, lasting=False))
            steps = 0
            # Not up to a count made beforehand, which can change, as when a table has to grow.
            while steps < MAX_STEPS and _attempt(fn, MAX_SIZE, lasting=False) > steps:
                steps += 1
                for lasting in False, True:
                    _check(fn, steps, lasting, watch or {})
        fn()  # everything still works
    return steps


def _check_size(steps: int) -> None:
    if not steps:
        raise AssertionError("the function has no allocation, copy or write that Tenure can fail")
    if steps > MAX_STEPS:
        raise InvalidValue(
            f"the function has {steps:,} steps that can fail, and the limit is {MAX_STEPS:,}.\n"
            "Sweep a smaller piece of it."
        )


def _check(fn: Callable[[], object], number: int, lasting: bool, watches: Watches) -> None:
    __tracebackhide__ = True
    attempt = functools.wraps(fn, updated=())(lambda: _attempt(fn, number, lasting=lasting))
    try:
        watch_growth(attempt, _FOR_EACH_FAILURE, watches)
        for place, root in _counters.roots().items():
            if fault := root.check():
                raise AssertionError(f"the heaps of {place} are damaged: {fault}")
    except AssertionError as error:
        later = ", and so did every later one" if lasting else ""
        error.add_note(f"sweep_failures: step {number} failed{later}.")
        raise


def _attempt(fn: Callable[[], object], number: int, *, lasting: bool) -> int:
    """Returns how many steps that can fail there were."""
    __tracebackhide__ = True
    _counters.empty_caches()  # so that the same steps come each time, the system's among them
    try:
        _core.inject_faults(number, lasting)
        fn()
    except Exception as error:
        if not _follows_failure(error):
            raise AssertionError(
                f"a failure for want of memory or disk led to {type(error).__name__}: {error}"
            ) from error
    finally:
        steps = _core.inject_faults(0, False)
    return steps


def _follows_failure(error: BaseException | None) -> bool:
    """An error that only came up while another was handled is a fault in that handler."""
    seen = set()
    while error and id(error) not in seen and not isinstance(error, SystemError | AssertionError):
        no_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.ENOMEM)
        if no_room or isinstance(error, MemoryError) or type(error) is TenureError:
            return True
        seen.add(id(error))
        error = error.__cause__
    return False
