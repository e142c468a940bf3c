"""JSON files with a `schema` number, read into and written from dataclasses."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tenure_release.errors import BadInput
from tenure_release.system.files import read_text, write_atomic

SCHEMA = 1
MAX_MIB = 16

_Record = TypeVar("_Record")


def write_record(path: Path, record: object) -> None:
    fields: dict[str, Any] = {"schema": SCHEMA, **msgspec.to_builtins(record)}
    write_atomic(path, msgspec.json.format(msgspec.json.encode(fields)) + b"\n")


def read_record(path: Path, kind: type[_Record]) -> _Record:
    try:
        fields = msgspec.json.decode(read_text(path, MAX_MIB), type=dict[str, Any])
        if (schema := fields.pop("schema", None)) != SCHEMA:
            raise BadInput(
                f"{path} has schema {schema!r}, and this tenure-release reads schema {SCHEMA}",
                tip="Use the tenure-release that wrote it, or a later one.",
            )
        return msgspec.convert(fields, kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
