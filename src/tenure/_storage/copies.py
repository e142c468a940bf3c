"""Copies from any place to any other."""

from typing import Any

from tenure._storage.host import HOST
from tenure._storage.protocol import Data, Storage
from tenure._storage.registry import storage_of
from tenure._util import events


def copy_to(data: Data, target: Storage[Any]) -> Data:
    """Copy `data`, even if it is already in `target`, and tell any open trace of the transfer."""
    source = storage_of(data)
    copy = _copy(data, source, target)
    if events.listeners:
        events.record_transfer(source.name, target.name, copy.nbytes)
    return copy


def on_host(data: Any) -> Any:
    """Return `data` in a form that NumPy can read. It is copied only if the host has no access."""
    storage = storage_of(data)
    return storage.to_host(data) if storage.host_accessible else copy_to(data, HOST)


def _copy(data: Data, source: Storage[Any], target: Storage[Any]) -> Data:
    copy: Data | None = target.direct_copy_from(data)
    if copy is None:
        copy = source.direct_copy_to(data, target)
    if copy is None:
        host = source.to_host(data)
        already_copied = target is HOST and not source.host_accessible
        copy = host if already_copied else target.from_host(host)
    return copy
