"""One line on a terminal that says how far a run is."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tenure._errors import InvalidType

Progress = Callable[[int, int], object]

_PAUSE = 0.2  # seconds from one line to the next


class _Line:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self.shown = 0.0

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self.shown >= _PAUSE or done == total:
            self.shown, spent = now, now - self._start
            text = f"{done:,} of {total:,} tasks, {spent:.0f} s"
            text += f", about {spent * (total - done) / done:.0f} s to go" * (done < total)
            print(f"\r{done / total:4.0%}  {text:<60}", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_reporter(progress: Progress | bool | None) -> Iterator[Progress]:
    if callable(progress):
        yield progress
    elif progress not in (None, True, False):
        raise InvalidType(f"progress must be True, False or a function, not {progress!r}")
    elif progress or (progress is None and sys.stderr and sys.stderr.isatty()):
        line = _Line()
        try:
            yield line
        finally:
            print(end="\n" * bool(line.shown), file=sys.stderr)
    else:
        yield lambda done, total: None
