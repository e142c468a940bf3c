"""Large blocks from malloc, for programs that tests run under `tenure run --memory 1GiB`.

One block fits in the room that this limit leaves, and two do not, however large a sanitizer makes
the interpreters. A block counts whether it is touched or not, so these cost little.
"""

import ctypes
import time

MIB = 2**20
BLOCK = 280 * MIB

libc = ctypes.CDLL(None, use_errno=True)
libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
libc.malloc.argtypes = [ctypes.c_size_t]
libc.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]


def place(address):
    """Return "ram" or "file", as the kernel has it."""
    with open("/proc/self/maps") as mappings:  # noqa: PTH123 (pathlib is slow to import)
        for line in mappings:
            span, _, _, _, inode, *_ = line.split()
            if address in range(*(int(end, 16) for end in span.split("-"))):
                return "ram" if inode == "0" else "file"
    raise LookupError(address)


def keep(size=BLOCK):
    """Allocate a block for good, and return its place."""
    return place(libc.malloc(size))


def probe(size=BLOCK):
    """Return the place that a block would get now."""
    address = libc.malloc(size)
    found = place(address)
    libc.free(address)
    libc.malloc_trim(0)
    return found


def settle(wanted, size=BLOCK):
    """As `probe`, but give the supervisor time to take a sample."""
    deadline = time.monotonic() + 30
    while (found := probe(size)) != wanted and time.monotonic() < deadline:
        time.sleep(0.02)
    return found
