"""`sweep_failures`, which makes each allocation, copy and file write of a function fail in turn."""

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
from tenure.testing._leaks import assert_no_leaks, prepared_for_repeats
from tenure.testing._measure import measure_growth

MAX_STEPS = 5000

# An injected failure occurs on every call, and the first check has already filled the caches.
_FAILURE_SCHEDULE = Schedule(calls=1, warmup=2000)


def sweep_failures(fn: Callable[[], object], *, watch: Watches | None = None) -> int:
    """Test a function's error paths, by making each step that can fail do so in turn.

    A step is an allocation for a Tenure, NumPy or CuPy array, a GPU copy, or one of Tenure's file
    writes. Each step fails twice: once alone, and once together with every later step. `fn` may
    recover, let the error propagate, or raise another error `from` it.

    Parameters
    ----------
    fn : callable
        The function to test. It is called with no arguments.
    watch : mapping of str to callable, optional
        More counters to watch, as in `assert_no_leaks`.

    Returns
    -------
    int
        The number of steps that were made to fail.

    Raises
    ------
    LeakError
        If `fn` leaks, with or without a failure. A note on the error names the step that failed.
    AssertionError
        If a failure leads to an unrelated error, or `fn` has no step that can fail.
    ValueError
        If `fn` has more than 5,000 steps.

    Examples
    --------
    >>> tn.testing.sweep_failures(lambda: np.ones(10)) > 0
    True
    """
    __tracebackhide__ = True
    with budget(MAX_SIZE):  # routes NumPy's and CuPy's allocations through Tenure
        assert_no_leaks(fn, watch=watch)
        with prepared_for_repeats():
            _check_size(_attempt(fn, MAX_SIZE, lasting=False))
            steps = 0
            # Count the steps each time: their number can change, as when a table has to grow.
            while steps < MAX_STEPS and _attempt(fn, MAX_SIZE, lasting=False) > steps:
                steps += 1
                for lasting in False, True:
                    _check(fn, steps, lasting, watch or {})
        fn()  # check that everything still works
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
        measure_growth(attempt, _FAILURE_SCHEDULE, watches)
        for place, root in _counters.root_accounts().items():
            if damage := root.check():
                raise AssertionError(f"the heaps of {place} are damaged: {damage}")
    except AssertionError as error:
        later = ", and so did every later one" if lasting else ""
        error.add_note(f"sweep_failures: step {number} failed{later}.")
        raise


def _attempt(fn: Callable[[], object], number: int, *, lasting: bool) -> int:
    """Call `fn` with step `number` failing. Return how many steps that can fail it reached."""
    __tracebackhide__ = True
    _counters.empty_caches()  # so that each call takes the same steps, system calls included
    try:
        _core.inject_faults(number, lasting)
        fn()
    except Exception as error:
        if not _is_caused_by_failure(error):
            raise AssertionError(
                f"running out of memory or disk space led to {type(error).__name__}: {error}"
            ) from error
    finally:
        steps = _core.inject_faults(0, False)
    return steps


def _is_caused_by_failure(error: BaseException | None) -> bool:
    """Follow only `__cause__`. An error that merely arose in a handler is a bug in that handler."""
    seen = set()
    while error and id(error) not in seen and not isinstance(error, SystemError | AssertionError):
        exhausted = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.ENOMEM)
        if exhausted or isinstance(error, MemoryError) or type(error) is TenureError:
            return True
        seen.add(id(error))
        error = error.__cause__
    return False
