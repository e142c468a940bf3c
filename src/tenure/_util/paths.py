"""Checks the paths that users pass as arguments."""

import os
from pathlib import Path

from tenure._errors import InvalidType, InvalidValue

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def path_as_str(name: str, path: PathLike) -> str:
    """Check and decode `path`. `name` is the name of the argument, for error messages."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise InvalidType(f"{name} must be a path, not {path!r}") from None
    if not text or "\0" in text:
        raise InvalidValue(f"{name} must be a path, not {path!r}")
    return text


def absolute_path(name: str, path: PathLike) -> str:
    """As `path_as_str`, but absolute, so that a later change of directory does not affect it."""
    return str(Path(path_as_str(name, path)).absolute())
