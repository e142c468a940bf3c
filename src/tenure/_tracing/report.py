"""A trace of this process as plain data. docs/library/tracing.md gives the format."""

from typing import Any

from _tenure_run.report import structs, trace
from tenure import _core
from tenure._backends.cuda import opened_places
from tenure._util.events import EventCounter, Listener


def build(title: str, tracer: _core.Tracer, listener: Listener, error: str) -> trace.Report:
    struct, sites = tracer.read()
    devices = {each.root.id: each.name for each in opened_places()}
    report = trace.build(title, structs.Tracer.from_buffer(struct), sites, devices) | {
        "error": error,
        "escaped": _event_rows(listener.escapes, "made", "exported"),
        "transfers": _event_rows(listener.transfers, "line", "from", "to"),
    }
    return trace.with_cells(report, {})


def _event_rows(counter: EventCounter, *names: str) -> list[dict[str, Any]]:
    return [
        dict(zip(names, key, strict=True), bytes=size, count=counter.counts[key])
        for key, size in counter.sizes.most_common()
    ]
