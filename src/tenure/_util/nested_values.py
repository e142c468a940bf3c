"""Applies a function to the values nested in an operation's arguments or results."""

import operator
from collections.abc import Callable
from typing import Any


def map_arguments(convert: Callable[[Any], Any], value: Any) -> Any:
    """A tuple or list in which nothing changes is returned as it is, so it keeps its class."""
    if not issubclass(type(value), (tuple, list)):  # faster than isinstance when it is false
        return convert(value)
    items = [map_arguments(convert, item) for item in value]
    if any(map(operator.is_not, items, value)):
        return tuple(items) if isinstance(value, tuple) else items
    return value


def map_results(convert: Callable[[Any], Any], result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map_results(convert, item) for item in result)
    if isinstance(result, tuple) and hasattr(result, "_make"):  # such as np.linalg.svd's
        return result._make(map_results(convert, item) for item in result)
    return convert(result)
