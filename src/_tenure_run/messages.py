"""The command's own lines on standard error."""

import os
import sys

_said: set[str] = set()


def say(message: str) -> None:
    """Write one line in one piece. The program's fate must not depend on whether that works."""
    if sys.__stderr__:  # otherwise it was closed at the start, and descriptor 2 is another file's
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.write(2, os.fsencode(f"tenure: {message}\n"))
        except OSError:
            pass


def say_once(topic: str, message: str) -> None:
    if topic not in _said:
        _said.add(topic)
        say(message)
