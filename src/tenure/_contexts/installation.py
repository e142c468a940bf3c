"""Manages the whole process: every thread's NumPy allocations, outside any context too."""

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any

from tenure import _core
from tenure._backends.cuda.cupy import hooks
from tenure._contexts import leak_warnings
from tenure._contexts.budgets import BudgetSettings
from tenure._contexts.failures import add_failure_note
from tenure._contexts.stack import current_context, process_state
from tenure._util.paths import PathLike
from tenure._util.sizes import Size, parse_size

_lock = threading.RLock()
_installation: contextlib.ExitStack | None = None  # undoes it
_replaced_handler: object = None


def install(
    *, budget: Size | None = None, spill: PathLike | None = None, warn: bool = False
) -> None:
    """Have Tenure serve NumPy in this thread and in all that start later, outside contexts too.

    `budget` and `spill` are as for `tn.budget`, for all that is allocated from now on. With `warn`,
    an `Array` that was neither scoped nor disposed gives a ResourceWarning, once for each line.
    Calling it again replaces the settings.
    """
    install_budget(BudgetSettings(None if budget is None else parse_size(budget), spill), warn=warn)


def install_budget(limit: BudgetSettings, *, warn: bool = False) -> None:
    global _installation, _replaced_handler  # noqa: PLW0603
    with _lock:
        uninstall()
        _installation = undo = contextlib.ExitStack()
        account = limit.open(_core.host)
        undo.callback(limit.close)
        undo.callback(account.close)
        process_state.account.redirect(account)
        undo.callback(process_state.account.redirect, _core.host)
        _wrap(undo, threading.Thread, "start", _start_managed)
        _explain_errors(undo)
        if warn:
            undo.enter_context(leak_warnings.enabled())
        hooks.attach()
        process_state.installed = True
        _replaced_handler = set_installed_handler()


def uninstall() -> None:
    """Undo `install`, if it is in force. Arrays that Tenure served stay valid.

    Other threads that it manages lose the budget, but stay on the ledger until they end.
    """
    global _installation  # noqa: PLW0603
    with _lock:
        if _installation:
            process_state.installed = False
            _installation.close()
            _installation = None
        # In a context, the outermost one sees to it.
        if (
            not current_context.get()
            and _core.get_numpy_handler() is process_state.installed_handler
        ):
            _core.set_numpy_handler(_replaced_handler)


def set_installed_handler() -> object:
    """Returns the allocator that it had, or None for the default."""
    previous = (
        None if current_context.get() else _core.set_numpy_handler(process_state.installed_handler)
    )
    return None if previous is process_state.installed_handler else previous


def _wrap(undo: contextlib.ExitStack, owner: Any, name: str, wrapper: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> None:
        call = functools.partial(wrapper, original) if process_state.installed else original
        call(*args, **kwargs)

    def restore() -> None:
        if getattr(owner, name) is wrapped:  # if not, another library has wrapped it since
            setattr(owner, name, original)

    setattr(owner, name, wrapped)
    undo.callback(restore)


def _start_managed(start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    """The allocator is set in `run`, since from Python 3.14 that has a context of its own."""
    attributes = vars(thread)
    own_run, run = attributes.get("run"), thread.run

    def restore() -> None:
        del attributes["run"]  # which held the thread in a cycle
        if own_run:
            attributes["run"] = own_run

    def run_managed() -> None:
        restore()
        set_installed_handler()
        try:
            run()
        except BaseException as error:
            add_failure_note(error, since=0)
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)  # not ours
            raise

    attributes["run"] = run_managed
    try:
        start(thread)
    except RuntimeError:  # it has not started, or not by this call
        if attributes.get("run") is run_managed:
            restore()
        raise


def _explain_errors(undo: contextlib.ExitStack) -> None:
    """No context is left, whose exit could add the cause to a MemoryError. NumPy's own kind gets it
    when it is made, so whoever catches it sees it. A bare one gets it when it is shown."""
    with contextlib.suppress(ImportError, AttributeError):  # the class has no public name
        kind = importlib.import_module("numpy._core._exceptions")._ArrayMemoryError
        _wrap(undo, kind, "__init__", _make_explained)
    _wrap(undo, sys, "excepthook", _print_explained)
    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        _wrap(undo, shell, "showtraceback", _show_explained)


def _make_explained(
    make: Callable[..., None], error: MemoryError, *args: Any, **kwargs: Any
) -> None:
    make(error, *args, **kwargs)
    with contextlib.suppress(MemoryError):
        add_failure_note(error, since=0)


def _show_explained(show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if error := sys.exception():
        add_failure_note(error, since=0)
    show(*args, **kwargs)


def _print_explained(
    print_error: Callable[..., None],
    kind: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    add_failure_note(error, since=0)
    print_error(kind, error, traceback)
