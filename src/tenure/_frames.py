"""Tells the user's stack frames from Tenure's and NumPy's."""

import contextlib
import os
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import numpy as np

_LIBRARIES = tuple(f"{Path(file).parent}{os.sep}" for file in (__file__, np.__file__))


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def _is_library(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_LIBRARIES)


def calling_line() -> Line:
    """The line of the user's code that led here."""
    frame = sys._getframe(1)
    while _is_library(frame) and frame.f_back:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def clear_library_frames(error: BaseException) -> None:
    """Drop the locals of the library frames that `error` has left. They hold an operation's raw
    operands, which no scope could free for as long as someone kept the exception."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if _is_library(frame):
            with contextlib.suppress(RuntimeError):  # it is still running
                frame.clear()
