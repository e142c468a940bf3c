"""`@scoped`: a scope around each call of a function, from which its result is kept."""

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

_VALUES: Any = type({}.values())

# Only types whose items are already there: iterating any other could load, compute or consume.
_SEQUENCES = (
    tuple,
    list,
    set,
    frozenset,
    collections.deque,
    collections.UserList,
    _VALUES,
)
_MAPPINGS = (dict, collections.UserDict, collections.ChainMap, types.MappingProxyType)
_SCALARS = frozenset({bool, bytes, complex, float, int, str, type(None)})


def scoped(function: _Function, /) -> _Function:
    """Run each call in a scope. The Arrays of that scope which it returns move to the caller's.

    They are found inside tuples, lists, sets, deques, dictionaries, dataclasses and
    SimpleNamespaces, at any depth.
    """
    if not callable(function) or inspect.isclass(function) or is_generator_function(function):
        raise InvalidType(
            f"@scoped needs a function that returns, not {function!r}.\n"
            "A scope must not span a generator's yield."
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        with Scope() as scope:
            return _keep_within(function(*args, **kwargs), scope)

    async def call_and_wait(*args: Any, **kwargs: Any) -> Any:
        with Scope() as scope:
            return _keep_within(await function(*args, **kwargs), scope)

    wrapper = call_and_wait if inspect.iscoroutinefunction(function) else call
    return cast(_Function, functools.wraps(function)(wrapper))


def _keep_within(result: _Result, scope: Scope) -> _Result:
    members = (
        {id(each): each for each in scope._handle_list.members()} if scope._handle_list else {}
    )
    pending = collections.deque[object]([result])
    opened: dict[int, object] = {}  # holds each, so that no id is used twice
    while pending and members:
        value = pending.popleft()
        if id(value) in members:
            members.pop(id(value))._move_out()
        elif id(value) not in opened and (items := _items(value)) is not None:
            opened[id(value)] = value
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
