"""Runs a command in a Docker container that has a memory limit and no swap.

The image is all but empty, and is made here. This machine's libraries and this Python are mounted
in it read-only, at their own paths.
"""

import functools
import io
import subprocess
import sys
import tarfile
from pathlib import Path

IMAGE = "localhost/tenure-empty-image:1"
SYSTEM = ("/bin", "/etc", "/lib", "/lib64", "/usr")
KILLED = 137  # the status of a command that the kernel killed


@functools.cache
def require_image():
    if not subprocess.check_output(["docker", "images", "--quiet", IMAGE]):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name in "tmp", "var/tmp":
                folder = tarfile.TarInfo(name)
                folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
                tar.addfile(folder)
        command = ["docker", "import", "-", IMAGE]
        subprocess.run(command, input=archive.getvalue(), stdout=subprocess.DEVNULL, check=True)
    return IMAGE


def _visible(paths):
    """The folders that exist among `paths`, without those that are inside another."""
    folders = {Path(each).absolute() for each in paths if Path(each).is_dir()}
    return sorted(each for each in folders if folders.isdisjoint(each.parents))


def run(command, *, memory="600m", cwd, scratch=None, env=None, mounts=(), options=(), timeout=300):
    """Return the finished command, with its output as text.

    `cwd` and `mounts` are visible read-only. `scratch` is a folder to mount, writable, as /var/tmp.
    `options` go to `docker create`.
    """
    checkout = Path(__file__).parents[2]  # for an editable install
    prefixes = (each.partition("/lib/python")[0] for each in sys.path if each)
    python = (sys.prefix, sys.base_prefix, *prefixes, checkout)
    volumes = [f"{each}:{each}:ro" for each in _visible([*SYSTEM, *python, cwd, *mounts])]
    volumes += [f"{scratch}:/var/tmp"] if scratch else []
    variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **(env or {})}
    create = [
        *("docker", "create", "--pull=never", "--network=none", f"--workdir={cwd}"),
        *(f"--memory={memory}", f"--memory-swap={memory}", *options),
        *(f"--volume={each}" for each in volumes),
        *(f"--env={name}={value}" for name, value in variables.items()),
        *(require_image(), *map(str, command)),
    ]
    container = subprocess.run(create, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    try:
        start = ["docker", "start", "--attach", container]
        return subprocess.run(start, capture_output=True, text=True, timeout=timeout, check=False)
    finally:
        subprocess.run(["docker", "rm", "--force", container], capture_output=True, check=False)
