"""`trace`: who allocated what, and when."""

import traceback
from typing import Any, Self

from tenure import _core
from tenure._contexts import MemoryContext, add_failure_note
from tenure._errors import TenureError
from tenure._util import events
from tenure._util.paths import PathLike


class Trace(MemoryContext):
    """A record of all of Tenure's memory in this process. Print it, or show it in Jupyter."""

    _kind = "trace"
    _tracer: _core.Tracer | None = None
    _error = ""

    def __init__(self, title: str | None = None) -> None:
        super().__init__()
        self._title = title or self._line
        self._heard = events.Listener()

    def to_dict(self) -> dict[str, Any]:
        """Return what `save` writes as JSON. While the block is open, that is the story so far."""
        from tenure._tracing.report import build

        if not self._tracer:
            raise TenureError("this trace has not started: use it as `with tn.trace() as t:`")
        return build(self._title, self._tracer, self._heard, self._error)

    def save(self, path: PathLike) -> None:
        """Write a `.json` file, or one self-contained `.html` page. It replaces an earlier report,
        and no other file."""
        from tenure._tracing.saving import save

        save(self.to_dict(), path)

    def __repr__(self) -> str:
        from tenure._tracing.text import as_text

        return as_text(self.to_dict()) if self._tracer else "<trace, not started>"

    def _repr_html_(self) -> str | None:
        from tenure._tracing.page import as_fragment

        return as_fragment(self.to_dict()) if self._tracer else None

    def _open_account(self) -> None:
        self._start()

    def _start(self) -> Self:
        self._tracer = _core.start_tracer()
        events.listeners.append(self._heard)
        return self

    def _end(self, error: BaseException | None) -> None:
        if self._tracer:
            self._tracer.stop()
        if self._heard in events.listeners:
            events.listeners.remove(self._heard)
        if isinstance(error, MemoryError):
            add_failure_note(error, since=self._failures_before)
            self._error = "".join(traceback.format_exception_only(error)).strip()


def trace() -> Trace:
    """Return a block that records live memory by allocating line, a timeline, the holders at the
    peak, escaped exports, spills and transfers. It sees every thread that Tenure serves."""
    return Trace()
