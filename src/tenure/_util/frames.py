"""Tells the user's stack frames from Tenure's, NumPy's and CuPy's."""

import contextlib
import os
import sys
import traceback
from pathlib import Path

import numpy as np

from tenure import _core

_TENURE = Path(__file__).parents[1]
_NUMPY = Path(np.__file__).parent
_FOLDERS = _TENURE, _NUMPY, _NUMPY.with_name("cupy"), _NUMPY.with_name("cupyx")
LIBRARY_FOLDERS = tuple(f"{folder}{os.sep}" for folder in _FOLDERS)

_INSTALLED = (
    Path(os.__file__).parent,
    Path(sys.prefix, "bin"),
    *(each for each in sys.path if str(each).endswith(("site-packages", "dist-packages"))),
)
INSTALLED_FOLDERS = tuple(f"{folder}{os.sep}" for folder in _INSTALLED)

# contextlib counts as a library, so that a context on an ExitStack is named by the user's line.
_core.set_library_files(
    (*LIBRARY_FOLDERS, contextlib.contextmanager.__code__.co_filename),
    ("<frozen ", *INSTALLED_FOLDERS),
)

calling_line = _core.calling_line


def clear_library_frames(error: BaseException) -> None:
    """Drop the locals of the library frames that `error` has passed through.

    They hold an operation's raw operands, which no scope could free while the exception lived.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
            with contextlib.suppress(RuntimeError):  # it is still running
                frame.clear()
