"""Warnings for arrays that were left to the garbage collector: `install(warn=True)`."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator

_MESSAGE = "an Array made here was neither scoped nor disposed"
_STOCK_FILTER = ("ignore", None, ResourceWarning, None, 0)

_warned: set[str] | None = None  # lines; None while reminders are off


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    global _warned  # noqa: PLW0603
    # Python hides ResourceWarning by default. A filter of the user's own stays in charge.
    filters = (each for each in warnings.filters if issubclass(ResourceWarning, each[2]))
    if next((each for each in filters if not each[1] and not each[3]), None) == _STOCK_FILTER:
        warnings.filterwarnings("always", _MESSAGE, ResourceWarning)
    _warned = set()
    try:
        yield
    finally:
        _warned = None


def remind(array: object, line: str) -> Callable[[], object] | None:
    """Warn when `array` dies, or at exit. Returns what calls that off; None if it is off anyway."""
    warned = _warned
    if warned is None or line in warned:
        return None
    return weakref.finalize(array, _warn, line, warned).detach


def _warn(line: str, warned: set[str]) -> None:
    if warned is _warned and line not in warned:
        warned.add(line)
        file, _, number = line.rpartition(":")
        advice = "Make it inside tn.scope(), or call dispose() or detach() on it."
        warnings.warn_explicit(f"{_MESSAGE}. {advice}", ResourceWarning, file, int(number))
