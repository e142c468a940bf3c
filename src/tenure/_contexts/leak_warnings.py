"""Warnings for arrays that were left to the garbage collector: `install(warn=True)`."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator

from tenure._contexts.stack import current_context
from tenure._core import Handle, set_always_wrap

_MESSAGE = "an Array made here was neither scoped nor disposed"
_DEFAULT_FILTER = ("ignore", None, ResourceWarning, None, 0)

_warned_lines: set[str] | None = None  # None while the warnings are off


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    global _warned_lines  # noqa: PLW0603
    # Python hides ResourceWarning by default. Override only that default, not a user's filter.
    filters = (each for each in warnings.filters if issubclass(ResourceWarning, each[2]))
    if next((each for each in filters if not each[1] and not each[3]), None) == _DEFAULT_FILTER:
        warnings.filterwarnings("always", _MESSAGE, ResourceWarning)
    _warned_lines = set()
    set_always_wrap(True)
    try:
        yield
    finally:
        _warned_lines = None
        set_always_wrap(False)


def watch(array: Handle) -> Callable[[], object] | None:
    """Warn when a new array is collected, or at exit, unless a scope owns it.

    Returns a function that cancels the warning, or None if there will be none.
    """
    if _warned_lines is None or array._is_scoped or array._made in _warned_lines:
        return None
    context = current_context.get()
    while context:
        if context._open and context._suspends:
            return None
        context = context._outer_ledger
    return weakref.finalize(array, _warn, array._made, _warned_lines).detach


def _warn(line: str, lines: set[str]) -> None:
    if lines is _warned_lines and line not in lines:
        lines.add(line)
        file, _, number = line.rpartition(":")
        advice = "Make it inside tn.scope(), or call dispose() or detach() on it."
        warnings.warn_explicit(f"{_MESSAGE}. {advice}", ResourceWarning, file, int(number))
