"""Finds leaks in any code, including C extensions, without a special build of Python."""

from tenure import _pickles
from tenure.testing._leaks import assert_no_leaks
from tenure.testing._report import LeakError
from tenure.testing._sweep import sweep_failures

__all__ = ["LeakError", "assert_no_leaks", "sweep_failures"]

_pickles.register(__name__)
