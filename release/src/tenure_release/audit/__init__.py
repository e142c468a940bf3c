"""Finds what would break a wheel for its users, without running or importing anything in it.

It runs no other program either, so it gives the same result on any machine. `inputs.py` reads the
wheels one by one, and `runner.py` passes each to every check in `checks/`.

To add a check, write a function in `checks/` that takes `Inputs` and yields a `Problem` for each
thing that it finds, and add it to `CHECKS` in `checks/__init__.py`. If it needs a new fact about a
native file, add a field to `Binary` in `native/binary.py`.
"""

from tenure_release.audit.runner import audit

__all__ = ["audit"]
