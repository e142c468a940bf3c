"""How much memory this process may use, under cgroups of version 1 or 2, or under none.

Tests give each function the `root` of a tree that stands for /proc and /sys.
"""

import os

from _tenure_run.mounts import mounts, read

# The share of the free memory that `--memory auto` takes. The rest holds the program's code, the
# kernel's tables, and the spilled pages that are in use or on their way to the disk.
AUTO_SHARE = 0.75


def _numbers(path: str) -> dict[str, int]:
    """The lines of a file such as memory.stat, each of which has a name and a number."""
    return {words[0]: int(words[1]) for words in map(str.split, read(path).splitlines())}


def _machine() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Cgroup:
    """A group of processes whose memory, cached files included, must stay under `limit`."""

    def __init__(self, folder: str, version: int) -> None:
        self.folder = folder
        self.version = version
        files = ("limit_in_bytes",) if version == 1 else ("max", "high")
        limits = [read(f"{folder}/memory.{name}") for name in files]
        self.limit = min([_machine(), *(int(each) for each in limits if each.isdecimal())])
        if version == 1:  # which also tells of the groups above that a container cannot see
            above = _numbers(f"{folder}/memory.stat").get("hierarchical_memory_limit", self.limit)
            self.limit = min(self.limit, above)

    def room_and_dirty(self) -> tuple[int, int]:
        """The bytes that are left for the pages of files, and those of pages yet to be written."""
        stat = _numbers(f"{self.folder}/memory.stat")
        prefix, dirty = ("total_", "total_dirty") if self.version == 1 else ("", "file_dirty")
        held = ("active_anon", "inactive_anon", "unevictable")  # a tmpfs's files are among these
        room = self.limit - sum(stat.get(prefix + name, 0) for name in held)
        return max(room, 0), stat.get(dirty, 0)


def limited(root: str = "") -> list[Cgroup]:
    """This process's cgroup and those above it, if they allow less than the machine has."""
    paths = {}
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    groups = []
    for mount in mounts(root):
        version = 2 if mount.type == "cgroup2" else 1
        if mount.type in paths and (version == 2 or "memory" in mount.options):
            # A container has its own group at the mount point, under the host's name or under "/".
            names = os.path.relpath(paths[mount.type], mount.root).split("/")
            names = [] if names[0] in (".", "..") else names
            for depth in range(len(names) + 1):
                groups.append(Cgroup("/".join([root + mount.point, *names[:depth]]), version))
    return [group for group in groups if group.limit < _machine()]


def ram(root: str = "") -> int:
    """The machine's memory, or the lowest limit of this process's cgroups."""
    return min((group.limit for group in limited(root)), default=_machine())


def available(root: str = "") -> int:
    """The memory that a new program can take before the kernel must swap, or kill a process."""
    kib = _numbers(f"{root}/proc/meminfo").get("MemAvailable:")
    rooms = [group.room_and_dirty()[0] for group in limited(root)]
    return min([_machine() if kib is None else kib * 1024, *rooms])


def auto_limit(root: str = "") -> int:
    """The limit that `--memory auto` stands for, in whole MiB."""
    return int(available(root) * AUTO_SHARE) >> 20 << 20
