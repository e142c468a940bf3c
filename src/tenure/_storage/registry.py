"""Finds a storage by the name of its place, or by the contents of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._errors import InvalidType, InvalidValue
from tenure._storage.host import HOST
from tenure._storage.protocol import DLPACK_HOST, Data, Storage

_by_name: dict[str, type[Storage[Any]]] = {}
_by_data_type: dict[type, type[Storage[Any]]] = {}
_by_view_base_type: dict[type, type[Storage[Any]]] = {}


def register(name: str, kind: type[Storage[Any]]) -> None:
    """Add a kind of place. A name such as "cuda:N" stands for numbered places, and `kind.open`
    checks the number."""
    _by_name[name] = _by_data_type[kind.data_type] = kind
    if kind.view_base_type:
        _by_view_base_type[kind.view_base_type] = kind


def open_storage(name: str) -> Storage[Any]:
    if not isinstance(name, str):
        raise InvalidType(f'a device is named by text, such as "cpu" or "cuda:0", not {name!r}')
    if kind := _by_name.get(name) or _by_name.get(f"{name.partition(':')[0]}:N"):
        return kind.open(name)
    known = ", ".join(f'"{each}"' for each in _by_name)
    raise InvalidValue(f'unknown device {name!r}: use one of {known}, such as "cuda:0"')


def storage_of(data: object) -> Storage[Any]:
    """Any value that no storage has registered, such as a list or a number, is the host's."""
    kind = _by_data_type.get(type(data))
    return kind.of(data) if kind else HOST


def data_behind(view: NDArray[Any]) -> Data | None:
    """The same items as another place's data, if `view` is over that place's memory."""
    base: object = view
    while isinstance(base, np.ndarray):
        base = base.base
    kind = _by_view_base_type.get(type(base))
    return kind.from_host_view(base, view) if kind else None


def import_dlpack(producer: Any) -> Data:
    device = producer.__dlpack_device__() if hasattr(producer, "__dlpack_device__") else DLPACK_HOST
    for kind in _by_name.values():
        data: Data | None = kind.from_dlpack(producer, device)
        if data is not None:
            return data
    return np.from_dlpack(producer)
