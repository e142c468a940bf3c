"""Tenure on every worker of a Dask cluster. It needs `distributed`."""

from pathlib import Path
from typing import Any

from dask.sizeof import sizeof
from distributed import Worker, WorkerPlugin
from distributed.core import clean_exception
from distributed.protocol import pickle
from distributed.protocol.serialize import Serialize
from distributed.worker_state_machine import TaskErredMsg, TaskState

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

_workers: dict[str, Worker] = {}  # those of this process that it is on


class Plugin(WorkerPlugin):
    """`tn.install` on every worker, now and later: `client.register_plugin(Plugin(...))`.

    `budget` is for each worker's process. `spill` is a folder on each one's own machine, which is
    made if need be. Registering another replaces the settings.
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
        worker.executors["actor"].submit(set_installed_handler)  # one thread, in its own context

    def teardown(self, worker: Worker) -> None:
        _workers.pop(worker.id, None)
        if not _workers:
            uninstall()

    def transition(self, key: Any, start: Any, finish: Any, **details: Any) -> None:
        """NumPy's allocator is a context variable. A task runs in a copy of the context that starts
        it, whichever thread it gets, and that is the context of this call."""
        if _workers:
            set_installed_handler()
        for worker in _workers.values() if finish == "error" else ():
            if (task := worker.state.tasks.get(key)) and task.exception:
                _fail_waiters(worker, task)
                _explain(task.exception)


def _explain(unsent: Serialize) -> None:
    """Add the note that a block would. Dask has pickled the error, but has yet to send it."""
    error = clean_exception(unsent.data)[1]
    if error and add_failure_note(error, since=0):
        unsent.data = pickle.dumps(error)  # type: ignore[no-untyped-call]


def _fail_waiters(worker: Worker, failed: TaskState) -> None:
    """Dask leaves a task waiting for ever if its input could not be received, as over a budget."""
    for waiter in failed.waiters:
        message = TaskErredMsg.from_task(failed, waiter.run_id, stimulus_id="tenure-not-received")
        worker.batched_send(message.to_dict() | {"key": waiter.key})


def _size_of(array: Array) -> int:
    """The scheduler places tasks, and a worker spills results, by this."""
    return 0 if array.disposed else array.nbytes


sizeof.register(Array, _size_of)  # type: ignore[no-untyped-call]
