"""Warnings for arrays that were left to the garbage collector: `install(warn=True)`."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator

from tenure._contexts.stack import current_context
from tenure._core import Handle, set_always_wrap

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
    set_always_wrap(True)
    try:
        yield
    finally:
        _warned = None
        set_always_wrap(False)


def watch(array: Handle) -> Callable[[], object] | None:
    """Warn when a new array dies, or at exit, if it needs that. Returns what calls it off."""
    if _warned is None or array._handle_list or array._made in _warned:
        return None
    context = current_context.get()
    while context:
        if context._open and context._suspends:
            return None
        context = context._outer_ledger
    return weakref.finalize(array, _warn, array._made, _warned).detach


def _warn(line: str, lines: set[str]) -> None:
    if lines is _warned and line not in lines:
        lines.add(line)
        file, _, number = line.rpartition(":")
        advice = "Make it inside tn.scope(), or call dispose() or detach() on it."
        warnings.warn_explicit(f"{_MESSAGE}. {advice}", ResourceWarning, file, int(number))
