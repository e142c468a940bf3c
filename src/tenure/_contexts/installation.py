"""`install` and `uninstall`: Tenure as NumPy's allocator in the whole process."""

import contextlib
import threading

from tenure import _core
from tenure._backends.cuda.cupy import hooks
from tenure._contexts import leak_warnings, patches
from tenure._contexts.budgets import BudgetSettings
from tenure._contexts.stack import current_context, process_state, set_installed_handler
from tenure._util.paths import PathLike
from tenure._util.sizes import Size, parse_size

_lock = threading.RLock()
_installation: contextlib.ExitStack | None = None  # closing it undoes `install`
_replaced_handler: object = None

patches.start_threads_outside_contexts()


def install(
    *, budget: Size | None = None, spill: PathLike | None = None, warn: bool = False
) -> None:
    """Make Tenure NumPy's allocator outside contexts too, in this thread and in new threads.

    Call it early, from the main thread: threads that are already running are not affected. Calling
    it again replaces the settings.

    Parameters
    ----------
    budget : int or str, optional
        A limit, as for `budget`, on everything that is allocated from now on. Budgets that you open
        later are nested inside this one.
    spill : path-like, optional
        A folder for the allocations that exceed `budget`, or that the system refuses.
    warn : bool, default False
        Give a `ResourceWarning`, once for each line, for an `Array` that was never scoped, disposed
        or detached.

    Raises
    ------
    ValueError, TypeError
        If `budget` is not a size, or `spill` is not a path. The earlier settings then stay.
    OSError
        If a scratch file cannot be created in `spill`.

    Examples
    --------
    >>> tn.install(budget="1GiB")
    >>> tn.locate(np.ones(1000)).place
    'cpu'
    >>> tn.uninstall()
    """
    install_budget(BudgetSettings(None if budget is None else parse_size(budget), spill), warn=warn)


def install_budget(settings: BudgetSettings, *, warn: bool = False) -> None:
    global _installation, _replaced_handler  # noqa: PLW0603
    with _lock:
        uninstall()
        _installation = undo = contextlib.ExitStack()
        account = settings.open(_core.host)
        undo.callback(settings.close)
        undo.callback(account.close)
        process_state.account.redirect(account)
        undo.callback(process_state.account.redirect, _core.host)
        patches.manage_new_threads(undo)
        patches.add_notes_to_errors(undo)
        if warn:
            undo.enter_context(leak_warnings.enabled())
        hooks.attach()
        process_state.installed = True
        _replaced_handler = set_installed_handler()


def uninstall() -> None:
    """Undo `install`. It does nothing if Tenure is not installed.

    Arrays that Tenure allocated stay valid. Other threads are no longer held to the budget, but
    their allocations stay on the ledger until those threads end.

    Examples
    --------
    >>> tn.install()
    >>> array = np.ones(3)
    >>> tn.uninstall()
    >>> float(array.sum()), tn.locate(np.ones(3))
    (3.0, None)
    """
    global _installation  # noqa: PLW0603
    with _lock:
        if _installation:
            process_state.installed = False
            _installation.close()
            _installation = None
        # If a context is open, the outermost one restores the handler when it ends.
        if (
            not current_context.get()
            and _core.get_numpy_handler() is process_state.installed_handler
        ):
            _core.set_numpy_handler(_replaced_handler)
