"""`assert_no_leaks`, which calls a function repeatedly and watches what grows."""

import contextlib
import gc
import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping

from tenure._contexts import is_generator_function
from tenure._errors import InvalidType, InvalidValue
from tenure.testing import _counters
from tenure.testing._counters import Watches
from tenure.testing._growth import Schedule
from tenure.testing._measure import measure_growth

MAX_CALLS = 10**9

# Python 3.12 freezes a few hundred objects by itself.
_FROZEN_BY_PYTHON = 5000


def assert_no_leaks(
    fn: Callable[[], object],
    *,
    calls: int = 100,
    warmup: int = 12_000,
    watch: Watches | None = None,
) -> None:
    """Call a function many times, and fail if anything grows without bound.

    The check watches Tenure's ledger, malloc, Python objects, references to types and to the
    objects and constants that `fn` uses, mappings, file descriptors, threads and GPU memory. With
    the defaults, it calls code that does not leak about 400 times, and code that leaks about 29,000
    times. Any error from `fn` propagates.

    Parameters
    ----------
    fn : callable
        The function to test. It is called with no arguments.
    calls : int, default 100
        A leak is found if it occurs at least once in this many calls. Lower it for a slow function.
    warmup : int, default 12000
        Growth that stops within this many calls counts as a cache or a pool, not as a leak. Lower
        it to have a leak reported sooner.
    watch : mapping of str to callable, optional
        More counters to watch, by name, such as `{"open handles": mylib.count_handles}`. Each
        function returns an integer.

    Raises
    ------
    LeakError
        If `fn` leaks.
    TypeError
        If calling `fn` does not run its body, as with a generator or a coroutine function.

    Warns
    -----
    RuntimeWarning
        If a leak could have been missed, because malloc was replaced or a counter kept falling.

    Examples
    --------
    >>> x = np.ones(10)
    >>> tn.testing.assert_no_leaks(lambda: x * 2)
    """
    __tracebackhide__ = True
    schedule = Schedule(_checked_count("calls", calls, 1), _checked_count("warmup", warmup, 0))
    _check_arguments(fn, watch)
    _counters.warn_if_malloc_is_replaced()
    _call_first(fn)
    with prepared_for_repeats():
        falling = measure_growth(fn, schedule, watch or {})
    if falling is not None:
        warnings.warn(
            f"the count of {falling} kept falling, which could hide a leak. "
            "Let other work in this process end first.",
            RuntimeWarning,
            stacklevel=2,
        )


def _checked_count(name: str, count: int, minimum: int) -> int:
    if type(count) is not int:
        raise InvalidType(f"{name} must be a whole number, not {count!r}")
    if not minimum <= count <= MAX_CALLS:
        raise InvalidValue(f"{name} must be from {minimum} to {MAX_CALLS:,}, not {count}")
    return count


def _check_arguments(fn: object, watch: Watches | None) -> None:
    if not callable(fn):
        raise InvalidType(f"pass the function itself, such as `lambda: work(x)`, not {fn!r}")
    if is_generator_function(fn) or inspect.iscoroutinefunction(fn):
        raise _body_never_runs(fn)
    if not isinstance(watch, Mapping | None):
        raise InvalidType(f"watch must be a dict of names and functions, not {watch!r}")
    for name, counter in (watch or {}).items():
        if not callable(counter) or not hasattr(counter(), "__index__"):
            raise InvalidType(f"watch[{name!r}] must be a function that returns a whole number")


def _call_first(fn: Callable[[], object]) -> None:
    """Call `fn` once with its warnings and logs intact, so that it can load what it needs."""
    result = fn()
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
        raise _body_never_runs(fn)


def _body_never_runs(fn: object) -> InvalidType:
    return InvalidType(
        f"calling {fn!r} does not run its body, so nothing would be tested.\n"
        "Pass `lambda: asyncio.run(work())`, or `lambda: list(work())` for a generator."
    )


@contextlib.contextmanager
def prepared_for_repeats() -> Iterator[None]:
    """Speed up garbage collection, and stop pytest from storing each call's warnings and logs."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda *args, **kwargs: None
        for handler in logging.getLogger().handlers:
            if type(handler).__module__ == "_pytest.logging":
                undo.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL + 1)
        # If the user has frozen objects, do not freeze: gc.unfreeze would thaw theirs too.
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            gc.freeze()
            undo.callback(gc.unfreeze)
        yield
