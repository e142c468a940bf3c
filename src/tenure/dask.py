"""Runs Tenure on every worker of a Dask cluster. It needs the `distributed` package."""

import contextlib
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dask.sizeof import sizeof
from distributed import Worker, WorkerPlugin

from tenure._array import Array
from tenure._contexts import (
    BudgetSettings,
    add_failure_note,
    install_budget,
    set_installed_handler,
    uninstall,
)
from tenure._util.paths import PathLike, path_as_str
from tenure._util.sizes import Size, parse_size
from tenure._util.user_files import file_operation

__all__ = ["Plugin"]

_workers: dict[str, Worker] = {}  # the workers in this process that have the plugin


@contextlib.contextmanager
def _using_dask_internals() -> Iterator[None]:
    """If an internal of `distributed` is missing or has changed, say so in a note on the error.

    The `dask` extra allows only versions that work, but users can install any other.
    """
    try:
        yield
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        version = importlib.metadata.version("distributed")
        error.add_note(
            f"tenure.dask uses internals of Dask that distributed {version} may not have.\n"
            'To get a supported version, run: pip install "tenure[dask]"'
        )
        raise


with _using_dask_internals():
    from distributed.core import clean_exception
    from distributed.protocol import pickle
    from distributed.protocol.serialize import Serialize
    from distributed.worker_state_machine import TaskErredMsg, TaskState


class Plugin(WorkerPlugin):
    """A Dask worker plugin that calls `tenure.install` on every worker, including later ones.

    It applies to every task and actor. Registering another replaces the settings, and
    ``client.unregister_worker_plugin("tenure")`` removes it. Each worker needs Tenure installed.

    Parameters
    ----------
    budget : int or str, optional
        A limit for each worker's process, as a number of bytes or as text such as ``"2GiB"``. It
        counts the worker's tasks, the results that it holds and the inputs that it fetches.
    spill : path-like, optional
        A folder on each worker's own machine, for the arrays that do not fit. It is created if it
        is missing. Without it, a task that exceeds the budget raises `MemoryError`.

    Raises
    ------
    ValueError, TypeError
        If `budget` is not a size, or `spill` is not a path.

    Examples
    --------
    >>> from distributed import Client  # doctest: +SKIP
    >>> client = Client()  # doctest: +SKIP
    >>> client.register_plugin(tn.dask.Plugin(budget="2GiB", spill="scratch"))  # doctest: +SKIP
    """

    name = "tenure"

    def __init__(self, budget: Size | None = None, spill: PathLike | None = None) -> None:
        self.budget = None if budget is None else parse_size(budget)
        self.spill = None if spill is None else path_as_str("spill", spill)

    def setup(self, worker: Worker) -> None:
        if self.spill:
            with file_operation("make this folder", self.spill):
                Path(self.spill).mkdir(parents=True, exist_ok=True)
        install_budget(BudgetSettings(self.budget, self.spill, origin="tenure.dask.Plugin"))
        _workers[worker.id] = worker
        with _using_dask_internals():
            # Actors run in a single thread, which keeps its own contextvars context.
            worker.executors["actor"].submit(set_installed_handler)

    def teardown(self, worker: Worker) -> None:
        _workers.pop(worker.id, None)
        if not _workers:
            uninstall()

    def transition(self, key: Any, start: Any, finish: Any, **details: Any) -> None:
        """Set NumPy's allocator for the tasks that start next, and report a task that failed.

        NumPy keeps its allocator in a ContextVar. Whichever thread runs a task, Dask runs it in a
        copy of the contextvars context in which it calls this method.
        """
        if _workers:
            set_installed_handler()
        if finish == "error":
            with _using_dask_internals():
                _report_failure(key)


def _report_failure(key: Any) -> None:
    for worker in _workers.values():
        if (task := worker.state.tasks.get(key)) and task.exception:
            _fail_waiters(worker, task)
            _add_note_to_pickled_error(task.exception)


def _add_note_to_pickled_error(pickled: Serialize) -> None:
    """Add the note that a context would add. Dask has pickled the error, but not yet sent it."""
    error = clean_exception(pickled.data)[1]
    if error and add_failure_note(error, since=0):
        pickled.data = pickle.dumps(error)  # type: ignore[no-untyped-call]


def _fail_waiters(worker: Worker, failed: TaskState) -> None:
    """Fail the tasks that wait for an input which could not be received. Dask would hang."""
    for waiter in failed.waiters:
        message = TaskErredMsg.from_task(failed, waiter.run_id, stimulus_id="tenure-not-received")
        worker.batched_send(message.to_dict() | {"key": waiter.key})


def _size_of(array: Array) -> int:
    """Dask uses this size to place tasks and to choose which results to spill."""
    return 0 if array.disposed else array.nbytes


sizeof.register(Array, _size_of)  # type: ignore[no-untyped-call]
