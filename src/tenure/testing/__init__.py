"""Finds leaks in any code, C extensions included, in a plain interpreter."""

from tenure.testing._leaks import assert_no_leaks
from tenure.testing._report import LeakError
from tenure.testing._sweep import sweep_failures

__all__ = ["LeakError", "assert_no_leaks", "sweep_failures"]

LeakError.__module__ = __name__
