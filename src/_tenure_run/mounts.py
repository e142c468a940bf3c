"""Reads the kernel's small text files, and its table of mounts."""

import os


def read(path: str) -> str:
    """The file's text, or an empty string if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


def _unescape(path: str) -> str:
    """The kernel writes a space in a path as \\040, and so on."""
    first, *rest = path.split("\\")
    return first + "".join(chr(int(each[:3], 8)) + each[3:] for each in rest)


class Mount:
    """A line of /proc/self/mountinfo."""

    def __init__(self, line: str) -> None:
        left, _, right = line.partition(" - ")
        _, _, device, root, point, *_ = left.split(" ")
        self.device = os.makedev(*map(int, device.split(":")))
        self.root = _unescape(root)  # the folder of the file system that is visible at `point`
        self.point = _unescape(point)
        self.type = right.partition(" ")[0]
        self.options = right.rpartition(" ")[2].split(",")


def mounts(root: str = "") -> list[Mount]:
    """This process's mounts, oldest first. Tests give the `root` of a tree like /proc."""
    return [Mount(line) for line in read(f"{root}/proc/self/mountinfo").split("\n") if line]
