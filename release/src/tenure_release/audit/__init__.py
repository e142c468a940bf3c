"""Finds what would break a wheel for its users, without running or importing anything in it.

`inputs.py` reads the wheels and runs the outside tools, and `runner.py` passes the result to each
check in `checks/`.

To add a check, write a function in `checks/` that takes `Inputs` and yields a `Problem` for each
thing that it finds, and add it to `CHECKS` in `checks/__init__.py`. If it needs a new fact about a
native file, add a field to `Binary` in `binaries.py`.
"""

from tenure_release.audit.runner import audit

__all__ = ["audit"]
