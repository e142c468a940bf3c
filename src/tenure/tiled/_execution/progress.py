"""Reports a run's progress, to a callback or as one line on a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tenure._errors import InvalidType

Progress = Callable[[int, int], object]

_REFRESH_INTERVAL = 0.2  # seconds


class _ProgressLine:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self.shown = 0.0

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self.shown >= _REFRESH_INTERVAL or done == total:
            self.shown, elapsed = now, now - self._start
            text = f"{done:,} of {total:,} tasks, {elapsed:.0f} s"
            text += f", about {elapsed * (total - done) / done:.0f} s to go" * (done < total)
            print(f"\r{done / total:4.0%}  {text:<60}", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_reporter(progress: Progress | bool | None) -> Iterator[Progress]:
    if callable(progress):
        yield progress
    elif progress not in (None, True, False):
        raise InvalidType(f"progress must be True, False or a function, not {progress!r}")
    elif progress or (progress is None and sys.stderr and sys.stderr.isatty()):
        line = _ProgressLine()
        try:
            yield line
        finally:
            print(end="\n" * bool(line.shown), file=sys.stderr)
    else:
        yield lambda done, total: None
