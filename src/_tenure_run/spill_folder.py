"""Chooses the folder that memory spills to."""

import errno
import mmap
import os

from _tenure_run.mounts import mounts

IN_RAM = ("tmpfs", "ramfs", "devtmpfs", "rootfs", "hugetlbfs")

# Each page costs a trip to another process, or to another machine.
SLOW = ("fuse", "fuseblk", "virtiofs", "9p", "nfs", "nfs4", "cifs", "ceph", "lustre", "gpfs")

# Folders with this much free space are equally good.
AMPLE_SPACE = 16 << 30


def _probe(folder: str) -> None:
    """Raise OSError unless a scratch file can be made in the folder, and mapped."""
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_EXCL | os.O_RDWR, 0o600)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
            raise
        name = f"{folder}/tenure-{os.urandom(6).hex()}"
        descriptor = os.open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        os.unlink(name)
    try:
        os.ftruncate(descriptor, 1)
        mmap.mmap(descriptor, 1).close()
    finally:
        os.close(descriptor)


def _candidates() -> list[str]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp", cache, os.curdir]


def choose(requested: str | None) -> tuple[str, str | None]:
    """Return the folder's absolute path, and a warning for the user or None.

    The path is empty if no folder was requested and none is on a disk. Raises OSError if the
    requested folder cannot be used.
    """
    types = {mount.device: mount.type.partition(".")[0] for mount in mounts()}
    if requested is not None:
        try:
            _probe(requested)
        except OSError as error:
            raise OSError(error.errno, f"cannot spill to {requested}: {error.strerror}") from None
        kind = types.get(os.stat(requested).st_dev)
        warning = (
            f"{requested} is on a {kind}, so what spills there still takes RAM, and counts against "
            "a container's limit. Give --spill a folder on a disk."
        )
        return os.path.realpath(requested), warning if kind in IN_RAM else None

    ranks = {}
    for folder in _candidates():
        try:
            kind, disk = types.get(os.stat(folder).st_dev), os.statvfs(folder)
            free = disk.f_bavail * disk.f_frsize
            if kind not in IN_RAM:
                _probe(folder)
                ranks[folder] = (free >= 1 << 30, kind not in SLOW, min(free, AMPLE_SPACE))
        except OSError:
            continue
        if ranks.get(folder) == (True, True, AMPLE_SPACE):
            break
    if not ranks:
        return "", (
            "found no writable folder on a disk, so nothing can spill and --memory cannot be kept. "
            "Name a folder with --spill."
        )
    return os.path.realpath(max(ranks, key=ranks.__getitem__)), None
