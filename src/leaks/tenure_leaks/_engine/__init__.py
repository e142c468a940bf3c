"""Counts what can leak. Both `pytest --leaks` and `tenure.testing` are built on this package.

The `tenure` wheel installs its own copy, as `tenure.testing._engine`. So the modules here import
only each other, by relative imports, and the standard library.
"""

from .allocation_sites import LARGEST_SMALL_OBJECT, NOTHING, Traced, trace
from .clues import MEMORY, Clues, Reader, can_repeat, find_clues
from .counters import (
    Counter,
    Kind,
    empty_python_caches,
    format_rate,
    gc_disabled,
    process_counters,
    resident_bytes,
    sees_malloc,
)
from .references import A_TYPE, TYPES, References, all_types, containers, find_objects

__all__ = [
    "A_TYPE",
    "LARGEST_SMALL_OBJECT",
    "MEMORY",
    "NOTHING",
    "TYPES",
    "Clues",
    "Counter",
    "Kind",
    "Reader",
    "References",
    "Traced",
    "all_types",
    "can_repeat",
    "containers",
    "empty_python_caches",
    "find_clues",
    "find_objects",
    "format_rate",
    "gc_disabled",
    "process_counters",
    "resident_bytes",
    "sees_malloc",
    "trace",
]
