"""Guard mode for GPU and pinned memory. The core leaves a gap on each side of an allocation, and
this module uses kernels to write canaries there and to check them."""

import os
import sys

import numpy as np

from _tenure_run.cells import name_line
from tenure._backends.cuda import CudaStream

_GAP = 256  # the core leaves at least this many bytes on each side
_CANARY, _FRESH, _FREED = b"\xfd", b"\xff", b"\xdd"  # as in guard.c
_REPORTS = 16  # the two checks write their results to this many bytes at the start of the gap


def _gap_after(size: int) -> int:
    return -size % _GAP + _GAP


def arm(stream: CudaStream, address: int, size: int) -> None:
    stream.fill(address - _GAP, _GAP, _CANARY)
    stream.fill(address, size, _FRESH)
    stream.fill(address + size, _gap_after(size), _CANARY)


def check(stream: CudaStream, address: int, size: int, line: str) -> None:
    """Abort if a canary was overwritten. Otherwise poison the data. Waits for the stream."""
    reports = address - _GAP
    sides = {"before its start": (_REPORTS - _GAP, _GAP - _REPORTS)}
    sides["past its end"] = (size, _gap_after(size))
    kernel = stream.gpu.driver.check_bytes
    for side, (start, count) in enumerate(sides.values()):
        stream.enqueue(
            "check canaries", kernel, address + start, count, _CANARY[0], reports + 8 * side
        )
    stream.fill(address, size, _FREED)
    found = np.frombuffer(bytearray(_REPORTS), np.uint64)  # a bytearray is in no budget
    stream.download(found.ctypes.data, reports, _REPORTS, found)
    for offset, (fault, (start, _)) in zip(found.tolist(), sides.items(), strict=True):
        if offset.to_bytes(8) != _CANARY * 8:
            array = f"an array of {size} bytes, made at {name_line(line)},"
            print(
                f"tenure: {array} was written {fault}, at byte {start + offset}",
                file=sys.stderr,
                flush=True,
            )
            os.abort()
