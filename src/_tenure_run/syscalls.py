"""System calls that `os` lacks, always or in a Python built for an old glibc, as conda's are."""

import ctypes
import fcntl
import mmap
import os

_libc = ctypes.CDLL(None, use_errno=True)

_MFD_CLOEXEC = 1
_SYS_PIDFD_OPEN = 434  # on every architecture
_PAGEMAP_SCAN, _PAGE_IS_PFNZERO = 0xC0606610, 1 << 5


class _ScanArguments(ctypes.Structure):
    """struct pm_scan_arg"""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("size", "flags", "start", "end", "walk_end", "vec", "vec_len", "max_pages"),
            *("category_inverted", "category_mask", "category_anyof_mask", "return_mask"),
        )
    )


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def zero_pages(pagemap: int, pages: range) -> list[range]:
    """Return the runs of `pages` that map the kernel's page of zeros. This needs Linux 6.7."""
    regions = (ctypes.c_uint64 * 3 * (len(pages) // 2 + 1))()  # start, end and categories
    scan = _ScanArguments(
        size=ctypes.sizeof(_ScanArguments),
        start=pages.start * mmap.PAGESIZE,
        end=pages.stop * mmap.PAGESIZE,
        vec=ctypes.addressof(regions),
        vec_len=len(regions),
        category_mask=_PAGE_IS_PFNZERO,
        return_mask=_PAGE_IS_PFNZERO,
    )
    found = regions[: fcntl.ioctl(pagemap, _PAGEMAP_SCAN, scan)]
    return [range(start // mmap.PAGESIZE, end // mmap.PAGESIZE) for start, end, _ in found]
