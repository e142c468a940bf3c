"""Terminal output: progress goes to standard error, and results go to standard output."""

import sys
import time
from collections.abc import Iterable, Sequence

_started = time.monotonic()


def progress(stage: str, message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    # One write, so that lines from two threads do not mix.
    sys.stderr.write(f"[{minutes}:{seconds:02}] {stage:<9} {printable(message)}\n")
    sys.stderr.flush()


def show(text: str) -> None:
    # Escape what the encoding lacks. A pipe on Windows, for one, may not use UTF-8.
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def printable(text: str) -> str:
    """Escape control characters, so that text from other people cannot control the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Join the lines, so that text from other people cannot pose as lines of our own output."""
    return printable(" ".join(text.split("\n")))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def size_text(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """Return up to three names in sorted order, or else "FIRST and N more"."""
    first, *rest = ordered = sorted(names)
    return f"{first} and {len(rest)} more" if len(rest) > 2 else ", ".join(ordered)


def duration_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
