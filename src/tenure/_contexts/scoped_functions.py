"""`@scoped`: runs each call of a function in a scope, and keeps the Arrays that it returns."""

import collections
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from tenure._contexts.scopes import Scope
from tenure._contexts.stack import is_generator_function
from tenure._errors import InvalidType

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

_DICT_VALUES: Any = type({}.values())

# Only containers that already hold their items. Iterating others could compute or consume them.
_SEQUENCES = (
    tuple,
    list,
    set,
    frozenset,
    collections.deque,
    collections.UserList,
    _DICT_VALUES,
)
_MAPPINGS = (dict, collections.UserDict, collections.ChainMap, types.MappingProxyType)
_SCALARS = frozenset({bool, bytes, complex, float, int, str, type(None)})


def scoped(function: _Function, /) -> _Function:
    """Decorate a function so that each call runs in its own scope.

    The Arrays of that scope which the function returns move to the caller's scope, and the rest are
    revoked. They are found at any depth in tuples, lists, sets, deques, the values of dictionaries,
    dataclasses and `types.SimpleNamespace` objects. Inside any other object, call `Array.keep`.

    Parameters
    ----------
    function : callable
        A function, a method or a coroutine function.

    Returns
    -------
    callable
        A function with the same name and signature.

    Raises
    ------
    TypeError
        If `function` is a generator function, a class, or not callable.

    Examples
    --------
    >>> @tn.scoped
    ... def normalize(x):
    ...     centered = x - np.mean(x)  # freed on return
    ...     return centered / np.std(centered)
    >>> normalize(tn.array([1.0, 3.0])).numpy()
    array([-1.,  1.])
    """
    if not callable(function) or inspect.isclass(function) or is_generator_function(function):
        raise InvalidType(
            f"@scoped needs a function that returns, not {function!r}.\n"
            "A scope must not span a generator's yield."
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        with Scope() as scope:
            return _keep_returned_arrays(function(*args, **kwargs), scope)

    async def call_and_wait(*args: Any, **kwargs: Any) -> Any:
        with Scope() as scope:
            return _keep_returned_arrays(await function(*args, **kwargs), scope)

    wrapper = call_and_wait if inspect.iscoroutinefunction(function) else call
    return cast(_Function, functools.wraps(function)(wrapper))


def _keep_returned_arrays(result: _Result, scope: Scope) -> _Result:
    members = (
        {id(each): each for each in scope._handle_list.members()} if scope._handle_list else {}
    )
    pending = collections.deque[object]([result])
    visited: dict[int, object] = {}  # keeps each value alive, so that its id is not reused
    while pending and members:
        value = pending.popleft()
        if id(value) in members:
            members.pop(id(value))._move_out()
        elif id(value) not in visited and (items := _items(value)) is not None:
            visited[id(value)] = value
            pending.extend([item for item in items if type(item) not in _SCALARS])
    return result


def _items(value: object) -> Iterable[object] | None:
    if isinstance(value, _SEQUENCES):
        return value
    if isinstance(value, _MAPPINGS):
        return value.values()
    if isinstance(value, types.SimpleNamespace):
        return vars(value).values()
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return None
