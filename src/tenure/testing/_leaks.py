"""Calls a function again and again, and watches what grows."""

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
from tenure.testing._measure import watch_growth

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
    """Call `fn` many times, and raise LeakError if anything grows without end.

    It watches Tenure's ledger, malloc, Python's objects, references to what `fn` uses, mappings,
    descriptors, threads and GPU memory; and any counters of your own, by name in `watch`.

    A leak is found if it comes at least once in `calls` calls. Growth that ends within `warmup`
    calls, such as a pool's or a cache's, is none. With the defaults, sound code is called about 400
    times, and leaking code about 26,000.
    """
    __tracebackhide__ = True
    schedule = Schedule(_checked_count("calls", calls, 1), _checked_count("warmup", warmup, 0))
    _check_arguments(fn, watch)
    _counters.warn_if_blind_to_malloc()
    _call_first(fn)
    with repeating():
        sunk = watch_growth(fn, schedule, watch or {})
    if sunk is not None:
        warnings.warn(
            f"the count of {sunk} kept falling, which could hide a leak. "
            "Let other work in this process end first.",
            RuntimeWarning,
            stacklevel=2,
        )


def _checked_count(name: str, count: int, least: int) -> int:
    if type(count) is not int:
        raise InvalidType(f"{name} must be a whole number, not {count!r}")
    if not least <= count <= MAX_CALLS:
        raise InvalidValue(f"{name} must be from {least} to {MAX_CALLS:,}, not {count}")
    return count


def _check_arguments(fn: object, watch: Watches | None) -> None:
    if not callable(fn):
        raise InvalidType(f"give the function itself, such as `lambda: work(x)`, not {fn!r}")
    if is_generator_function(fn) or inspect.iscoroutinefunction(fn):
        raise _does_nothing(fn)
    if not isinstance(watch, Mapping | None):
        raise InvalidType(f"watch must be a dict of names and functions, not {watch!r}")
    for name, counter in (watch or {}).items():
        if not callable(counter) or not hasattr(counter(), "__index__"):
            raise InvalidType(f"watch[{name!r}] must be a function that returns a whole number")


def _call_first(fn: Callable[[], object]) -> None:
    """With its warnings and logs. It also loads whatever it needs, such as a GPU."""
    result = fn()
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
        raise _does_nothing(fn)


def _does_nothing(fn: object) -> InvalidType:
    return InvalidType(
        f"calling {fn!r} does not run its body, so nothing would be tested.\n"
        "Pass `lambda: asyncio.run(work())`, or `lambda: list(work())` for a generator."
    )


@contextlib.contextmanager
def repeating() -> Iterator[None]:
    """Make collections quick, and keep pytest from storing each call's warnings and logs."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda *args, **kwargs: None
        for handler in logging.getLogger().handlers:
            if type(handler).__module__ == "_pytest.logging":
                undo.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL + 1)
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:  # or the user's would be thawed too
            gc.freeze()
            undo.callback(gc.unfreeze)
        yield
