"""Opens pools of file-backed memory."""

import os

from tenure import _core
from tenure._contexts.failures import last_failure
from tenure._errors import file_error


def file_pool(folder: str, path: str | None = None, *, overflow: int = -1) -> _core.Pool:
    """A pool over a new file: `path`, or else a scratch file in `folder`."""
    try:
        return _core.open_pool(
            _core.host,
            overflow=overflow,
            folder=os.fsencode(folder),
            path=os.fsencode(path) if path else None,
        )
    except MemoryError:
        raise last_failure() from None
    except OSError as error:
        action = "make a new file" if path else "make a scratch file in this folder"
        raise file_error(error, action, path or folder) from None
