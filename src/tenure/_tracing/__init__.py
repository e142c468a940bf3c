"""`trace`: records which lines allocated memory, and when, and formats the report."""

import traceback
from typing import Any, Self

from tenure import _core
from tenure._contexts import MemoryContext, add_failure_note
from tenure._errors import TenureError
from tenure._util import events
from tenure._util.paths import PathLike


class Trace(MemoryContext):
    """The context that `trace` returns: a record of all of Tenure's memory in this process.

    Print it for a table, or display it in Jupyter for a page with charts. While it is open, each
    report covers the time so far.
    """

    _kind = "trace"
    _tracer: _core.Tracer | None = None
    _error = ""

    def __init__(self, title: str | None = None) -> None:
        super().__init__()
        self._title = title or self._line
        self._listener = events.Listener()

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data.

        Returns
        -------
        dict
            What `save` writes as JSON. Sizes are in bytes, and times in seconds.

        Raises
        ------
        TenureError
            If the trace has not been entered.

        Examples
        --------
        >>> with tn.trace() as trace:
        ...     array = np.ones(1000)
        >>> sorted(trace.to_dict()["places"]["cpu"])
        ['cached', 'live', 'peak']
        """
        from tenure._tracing.report import build

        if not self._tracer:
            raise TenureError("this trace has not started: use it as `with tn.trace() as t:`")
        return build(self._title, self._tracer, self._listener, self._error)

    def save(self, path: PathLike) -> None:
        """Write the report to a file.

        The report quotes source lines and their paths, so read it before you share it.

        Parameters
        ----------
        path : path-like
            A name that ends with ``.json``, or with ``.html`` for a self-contained page. An earlier
            report or an empty file at this path is replaced.

        Raises
        ------
        ValueError
            If the name has another ending.
        OSError
            If the file cannot be written. Any other file at `path` raises `FileExistsError`.
        TenureError
            If the trace has not been entered.

        Examples
        --------
        >>> with tn.trace() as trace:
        ...     array = np.ones(1000)
        >>> trace.save("memory.html")
        """
        from tenure._tracing.saving import save

        save(self.to_dict(), path)

    def __repr__(self) -> str:
        from _tenure_run.report.text import as_text

        return as_text(self.to_dict()) if self._tracer else "<trace, not started>"

    def _repr_html_(self) -> str | None:
        from _tenure_run.report.page import as_fragment

        return as_fragment(self.to_dict()) if self._tracer else None

    def _open_account(self) -> None:
        self._start()

    def _start(self) -> Self:
        self._tracer = _core.start_tracer()
        events.listeners.append(self._listener)
        return self

    def _end(self, error: BaseException | None) -> None:
        if self._tracer:
            self._tracer.stop()
        if self._listener in events.listeners:
            events.listeners.remove(self._listener)
        if isinstance(error, MemoryError):
            add_failure_note(error, since=self._failures_before)
            self._error = "".join(traceback.format_exception_only(error)).strip()


def trace() -> Trace:
    """Return a context that records which lines hold memory, and when.

    It records a timeline, the holders of memory at the peak and at the end, escaped exports, spills
    and transfers. It covers every place and every thread that Tenure serves, and includes memory
    that was live before it started. Traces can nest.

    Returns
    -------
    Trace
        A context manager. Print it, or call its `save` or `to_dict`.

    Examples
    --------
    >>> with tn.trace() as trace:
    ...     array = np.empty(1000)
    >>> [row["allocated"] for row in trace.to_dict()["lines"] if row["allocated"]]
    [8000]
    """
    return Trace()
