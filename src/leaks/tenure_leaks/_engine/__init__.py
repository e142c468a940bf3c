"""Counts what can leak. Both `pytest --leaks` and `tenure.testing` are built on this package.

The `tenure` wheel installs its own copy, as `tenure.testing._engine`. So the modules here import
only each other, by relative imports, and the standard library.
"""

from .allocation_sites import LARGEST_SMALL_OBJECT, NOTHING, Traced, trace
from .counters import (
    Counter,
    Kind,
    empty_python_caches,
    format_rate,
    gc_disabled,
    most_common_file,
    process_counters,
    resident_bytes,
    sees_malloc,
)
from .references import TYPES, References, all_types, containers, find_objects

__all__ = [
    "LARGEST_SMALL_OBJECT",
    "NOTHING",
    "TYPES",
    "Counter",
    "Kind",
    "References",
    "Traced",
    "all_types",
    "containers",
    "empty_python_caches",
    "find_objects",
    "format_rate",
    "gc_disabled",
    "most_common_file",
    "process_counters",
    "resident_bytes",
    "sees_malloc",
    "trace",
]
