"""Sizes in bytes, as the library's functions take them."""

import operator
from typing import SupportsIndex

from _tenure_run import sizes
from _tenure_run.sizes import MAX_SIZE, format_size
from tenure._errors import InvalidType, InvalidValue

__all__ = ["MAX_SIZE", "Size", "format_size", "parse_size"]

Size = SupportsIndex | str


def parse_size(size: Size) -> int:
    if not isinstance(size, str) and (isinstance(size, bool) or not hasattr(size, "__index__")):
        raise InvalidType(f"a size is {sizes.EXAMPLES}, not {size!r}")
    try:
        return sizes.parse_size(size if isinstance(size, str) else operator.index(size))
    except ValueError as error:
        raise InvalidValue(str(error)) from None
