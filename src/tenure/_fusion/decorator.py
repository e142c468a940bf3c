"""The public `fuse`. The rest of the package is imported when a fused function is first called."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from numpy import ndarray

from tenure._array import Array
from tenure._errors import InvalidType, InvalidValue

if TYPE_CHECKING:
    from tenure._fusion.session import Session

_Arguments = ParamSpec("_Arguments")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")
_Result_co = TypeVar("_Result_co", covariant=True)

MAX_REMEMBERED_SHAPES = 256


class _Fused(Protocol[_Arguments, _Result_co]):
    """For type checkers: a function that also has `explain`."""

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result_co: ...
    def explain(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> str: ...
    @overload
    def __get__(self, instance: None, owner: type, /) -> "_Fused[_Arguments, _Result_co]": ...
    @overload
    def __get__(
        self: "_Fused[Concatenate[Any, _Rest], _Result]", instance: object, owner: type, /
    ) -> Callable[_Rest, _Result]: ...


class _Decorator(Protocol):
    def __call__(
        self, function: Callable[_Arguments, _Result], /
    ) -> _Fused[_Arguments, _Result]: ...


@overload
def fuse(
    function: Callable[_Arguments, _Result], /, *, threads: int | None = None
) -> _Fused[_Arguments, _Result]: ...
@overload
def fuse(*, threads: int | None = None) -> _Decorator: ...
def fuse(function: Callable[..., Any] | None = None, /, *, threads: int | None = None) -> Any:
    """Decorate a function of arrays so that it makes no full-size temporaries.

    The function runs once for each call. Its elementwise operations are recorded, and then run
    together on one small strip of the arrays at a time. They use NumPy's own loops, so the results
    have the same bits. Whatever cannot be fused runs as usual.

    Parameters
    ----------
    function : callable
        A function or a method whose arguments include NumPy arrays or Arrays.
    threads : int, optional
        The most threads to use. The default is one for each core that the process may run on.

    Returns
    -------
    callable
        A function with the same name and signature. Its attribute ``explain`` takes the same
        arguments, makes the call, and returns a text that says what was fused and what was not.

    Raises
    ------
    TypeError
        If `function` is not callable, or `threads` is not an integer.
    ValueError
        If `threads` is less than 1.

    Examples
    --------
    >>> @tn.fuse
    ... def distance(a, b):
    ...     return np.sqrt(((a - b) ** 2).sum())
    >>> a, b = np.zeros(1_000_000), np.full(1_000_000, 0.5)  # 8 MB each
    >>> with tn.budget("4MiB"):
    ...     distance(a, b)
    np.float64(500.0)
    """
    if threads is not None and (not hasattr(threads, "__index__") or type(threads) is bool):
        raise InvalidType(f"threads must be an integer or None, not {threads!r}")
    if threads is not None and threads < 1:
        raise InvalidValue(f"threads must be at least 1, not {threads}")
    if function is None:
        return functools.partial(fuse, threads=threads)
    if not callable(function):
        raise InvalidType(f"@fuse needs a function, not {function!r}. Write @fuse(threads=N)")
    small_calls: set[tuple[Any, ...]] = set()  # the shapes with which it made no large array

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        shapes = _shapes(itertools.chain(args, kwargs.values()) if kwargs else args)
        if shapes in small_calls:
            return function(*args, **kwargs)
        session = _session_type()(function, threads)
        result = session.run(args, kwargs)
        if session.is_small:
            if len(small_calls) >= MAX_REMEMBERED_SHAPES:
                small_calls.clear()
            small_calls.add(shapes)
        return result

    def explain(*args: Any, **kwargs: Any) -> str:
        log: list[str] = []
        _session_type()(function, threads, log).run(args, kwargs)
        return "\n".join(line for line, _ in itertools.groupby(log)) or "there was nothing to fuse"

    call.explain = explain  # type: ignore[attr-defined]
    return call


def _shapes(values: Any) -> tuple[Any, ...]:
    shapes = []
    for value in values:
        kind = type(value)
        if kind is ndarray or kind is Array:
            shapes.append(getattr(value._data if kind is Array else value, "shape", None))
        elif kind is tuple:
            shapes.append(_shapes(value))
    return tuple(shapes)


@functools.cache
def _session_type() -> "type[Session]":
    from tenure._fusion.session import Session

    return Session
