"""Where and under which settings the user's code asked for an operation that Tenure runs for it."""

import ast
import contextvars
import functools
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from _tenure_run.cells import name_line


class Site:
    __slots__ = ("_code", "_globals", "_line", "context")

    def __init__(self, frame: FrameType) -> None:
        self._code, self._line, self._globals = frame.f_code, frame.f_lineno, frame.f_globals
        self.context = contextvars.copy_context()  # np.errstate, and Tenure's own contexts

    def __str__(self) -> str:
        return name_line(f"{self._code.co_filename}:{self._line}")

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` from a frame at this line, which its warnings and errors then name."""
        code = _calling_code(self._code.co_filename, self._code.co_name, self._line or 0)
        return FunctionType(code, self._globals)(function, args, kwargs)


@functools.lru_cache(maxsize=256)
def _calling_code(file: str, name: str, line: int) -> CodeType:
    tree = ast.parse("lambda function, args, kwargs: function(*args, **kwargs)", mode="eval")
    for each in ast.walk(tree):
        vars(each).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    (code,) = (each for each in compile(tree, file, "eval").co_consts if type(each) is CodeType)
    return code.replace(co_name=name, co_qualname=name)
