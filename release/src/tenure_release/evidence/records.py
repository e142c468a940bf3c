"""JSON files with a `schema` number, read into and written from dataclasses.

A record's schema is 1, unless its class has a `SCHEMA` attribute. Raise that when an older
tenure-release would misread a new file, and give each new field the default that is true of the
older files.
"""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tenure_release.errors import BadInput
from tenure_release.system.files import read_text, write_atomic

MAX_MIB = 16

_Record = TypeVar("_Record")


def _schema(kind: type) -> int:
    return getattr(kind, "SCHEMA", 1)


def write_record(path: Path, record: object) -> None:
    fields: dict[str, Any] = {"schema": _schema(type(record)), **msgspec.to_builtins(record)}
    write_atomic(path, msgspec.json.format(msgspec.json.encode(fields)) + b"\n")


def read_record(path: Path, kind: type[_Record]) -> _Record:
    try:
        fields = msgspec.json.decode(
            read_text(path, getattr(kind, "MAX_MIB", MAX_MIB)), type=dict[str, Any]
        )
        schema, newest = fields.pop("schema", None), _schema(kind)
        if schema not in range(1, newest + 1):
            raise BadInput(
                f"{path} has schema {schema!r}, and this tenure-release reads schema {newest}",
                tip="Use the tenure-release that wrote it, or a later one.",
            )
        return msgspec.convert(fields, kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
