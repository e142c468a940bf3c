"""Guard mode for memory that the core cannot touch. It leaves the room; kernels do the rest."""

import os
import sys

import numpy as np

from tenure._backends.cuda import CudaStream

_GAP = 256  # the least on each side, as the core leaves it
_CANARY, _FRESH, _FREED = b"\xfd", b"\xff", b"\xdd"  # as in guard.c
_REPORTS = 16  # the first bytes of the gap, where the two checks say what they found


def _after(size: int) -> int:
    return -size % _GAP + _GAP


def arm(stream: CudaStream, address: int, size: int) -> None:
    stream.fill(address - _GAP, _GAP, _CANARY)
    stream.fill(address, size, _FRESH)
    stream.fill(address + size, _after(size), _CANARY)


def check(stream: CudaStream, address: int, size: int, line: str) -> None:
    """Abort if a canary was written. Otherwise poison the data, and wait for that."""
    reports = address - _GAP
    sides = {"before its start": (_REPORTS - _GAP, _GAP - _REPORTS)}
    sides["past its end"] = (size, _after(size))
    kernel = stream.gpu.driver.check_bytes
    for side, (start, count) in enumerate(sides.values()):
        stream.enqueue(
            "check canaries", kernel, address + start, count, _CANARY[0], reports + 8 * side
        )
    stream.fill(address, size, _FREED)
    found = np.frombuffer(bytearray(_REPORTS), np.uint64)  # which no budget can refuse
    stream.download(found.ctypes.data, reports, _REPORTS, found)
    for offset, (fault, (start, _)) in zip(found.tolist(), sides.items(), strict=True):
        if offset.to_bytes(8) != _CANARY * 8:
            array = f"an array of {size} bytes, made at {line},"
            print(
                f"tenure: {array} was written {fault}, at byte {start + offset}",
                file=sys.stderr,
                flush=True,
            )
            os.abort()
