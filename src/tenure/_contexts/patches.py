"""The functions of Python, NumPy and IPython that Tenure wraps.

`install` wraps most of them, and `uninstall` restores those.
"""

import contextlib
import contextvars
import functools
import importlib
import sys
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any

from tenure._contexts.failure_notes import add_failure_note
from tenure._contexts.stack import leave_all_contexts, process_state, set_installed_handler


def start_threads_outside_contexts() -> None:
    """Keep new threads from inheriting the open contexts, on a Python that would let them.

    A pool's worker would otherwise stay inside whichever scope was open when the pool needed it.
    """
    start = threading.Thread.start

    @functools.wraps(start)
    def start_outside(thread: threading.Thread) -> None:
        inherited = contextvars.copy_context()
        inherited.run(leave_all_contexts)
        inherited.run(start, thread)

    if getattr(sys.flags, "thread_inherit_context", False):
        threading.Thread.start = start_outside  # type: ignore[method-assign, assignment]


def manage_new_threads(undo: contextlib.ExitStack) -> None:
    _wrap(undo, threading.Thread, "start", _start_managed)


def add_notes_to_errors(undo: contextlib.ExitStack) -> None:
    """Add the cause to each MemoryError, which outside a context no `__exit__` can do.

    NumPy's own subclass gets the note when it is created, so that whoever catches it sees the note.
    A bare MemoryError gets it when it is displayed.
    """
    with contextlib.suppress(ImportError, AttributeError):  # the class has no public name
        kind = importlib.import_module("numpy._core._exceptions")._ArrayMemoryError
        _wrap(undo, kind, "__init__", _init_with_note)
    _wrap(undo, sys, "excepthook", _print_with_note)
    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        _wrap(undo, shell, "showtraceback", _show_with_note)


def _wrap(undo: contextlib.ExitStack, owner: Any, name: str, wrapper: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> None:
        call = functools.partial(wrapper, original) if process_state.installed else original
        call(*args, **kwargs)

    def restore() -> None:
        if getattr(owner, name) is wrapped:  # otherwise another library has wrapped it since
            setattr(owner, name, original)

    setattr(owner, name, wrapped)
    undo.callback(restore)


def _start_managed(start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    """Set the allocator inside `run`, which from Python 3.14 has its own contextvars context."""
    attributes = vars(thread)
    instance_run, run = attributes.get("run"), thread.run

    def restore() -> None:
        del attributes["run"]  # it holds the thread in a reference cycle
        if instance_run:
            attributes["run"] = instance_run

    def run_managed() -> None:
        restore()
        set_installed_handler()
        try:
            run()
        except BaseException as error:
            add_failure_note(error, since=0)
            # Leave this frame out of the traceback.
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
            raise

    attributes["run"] = run_managed
    try:
        start(thread)
    except RuntimeError:  # this call did not start the thread
        if attributes.get("run") is run_managed:
            restore()
        raise


def _init_with_note(
    init: Callable[..., None], error: MemoryError, *args: Any, **kwargs: Any
) -> None:
    init(error, *args, **kwargs)
    with contextlib.suppress(MemoryError):
        add_failure_note(error, since=0)


def _show_with_note(show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if error := sys.exception():
        add_failure_note(error, since=0)
    show(*args, **kwargs)


def _print_with_note(
    print_error: Callable[..., None],
    kind: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    add_failure_note(error, since=0)
    print_error(kind, error, traceback)
