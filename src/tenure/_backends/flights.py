"""Keeps pinned memory until the copies that use it are done. The host, unlike a stream, cannot be
told to wait before it reuses memory."""

import collections
import contextlib
from typing import NamedTuple

from tenure._backends.cupy import hooks
from tenure._backends.gpu import Event, opened
from tenure._backends.runtime import forked
from tenure._errors import DeviceLost

# Past either, a new copy waits for the oldest.
_MOST_FLIGHTS = 256
_MOST_STAGED = 64 * 2**20


class _Flight(NamedTuple):
    end: Event
    memory: object
    staged: int  # its size, if Tenure took it only for the copy


_flights: collections.deque[_Flight] = collections.deque()


def hold(memory: object, end: Event, *, staged: int) -> None:
    _flights.append(_Flight(end, memory, staged))


def land(*, wait: bool) -> None:
    """Let go of what is done, oldest first, or with `wait` of everything."""
    if forked():
        return
    hooks.release_pinned()
    for gpu in list(opened.values()):
        gpu.settle()
    flights = list(_flights)  # a copy: other threads change it
    staged, count = sum(flight.staged for flight in flights), len(flights)
    for flight in flights:
        with contextlib.suppress(DeviceLost):  # which ended the copy too
            if wait or staged >= _MOST_STAGED or count >= _MOST_FLIGHTS:
                flight.end.finish()
            elif not flight.end.is_reached():
                return
        with contextlib.suppress(ValueError):
            _flights.remove(flight)
        staged, count = staged - flight.staged, count - 1
