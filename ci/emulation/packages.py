"""Unpacks packages of Debian and conda-forge. apt and micromamba check what they download."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from emulation.programs import Missing, need, run

GLIBC = "2.28"  # the oldest that the wheels allow
MIRROR = "MATRIX_DEBIAN_MIRROR"

_SUITE = "trixie"  # the first with qemu 10, and with a kernel for 16 KiB pages
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}

# apt keeps the machine's settings for the network, but gets lists of its own and runs no hook.
_APT_SETTINGS = """\
#clear APT::Update;
#clear APT::Architectures;
#clear Acquire::IndexTargets::deb::DEP-11;
APT::Architectures {{ "arm64"; }};
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Debug::NoLocking "true";
Dir::State "{work}";
Dir::State::status "/dev/null";
Dir::Cache "{work}";
Dir::Etc::SourceList "{work}/sources.list";
Dir::Etc::SourceParts "{work}/empty";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "{work}/empty";
"""


def cached(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Fill the folder once. What an interrupted run left there is thrown away."""
    import fcntl  # Windows lacks it, and must still be told why a mode cannot run

    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / "complete").touch()
    return folder


def conda_python(cache: Path, version: str, architecture: str) -> Path:
    """Return a prefix with that Python, such as 3.12 or 3.14t, and with glibc in `sysroot`."""
    conda_platform, number = _CONDA_PLATFORMS[architecture], version.removesuffix("t")
    build = f"=*_cp{version.replace('.', '')}" if version != number else ""
    packages = f"python={number}.*{build}", "libstdcxx", f"sysroot_{conda_platform}={GLIBC}"

    def fill(prefix: Path) -> None:
        micromamba = need("micromamba", "micromamba, which fetches Pythons from conda-forge")
        where = "--root-prefix", cache / "conda", "--prefix", prefix, "--platform", conda_platform
        channel = "--override-channels", "--channel", "conda-forge"
        action = f"fetch Python {version} and glibc {GLIBC} for {architecture}"
        command = micromamba, "create", "-qy", *where, *channel, *packages
        run(action, *command, CONDA_OVERRIDE_GLIBC=GLIBC)
        (prefix / "sysroot").symlink_to(f"{architecture}-conda-linux-gnu/sysroot")

    return cached(cache / f"python-{version}-{architecture}", fill)


def unpack_debian(folder: Path, *packages: str, only: str = "") -> None:
    """Unpack the packages and all that they need, or those of them whose names start as `only`
    does. A package is for this machine, unless its name ends in `:arm64`."""
    apt, mirror = need("apt-get", "apt, which fetches qemu from Debian"), _mirror()
    if not _KEYRING.exists():
        raise Missing(f"there is no {_KEYRING}: install debian-archive-keyring")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for each in "lists/partial", "archives/partial", "empty":
            (work / each).mkdir(parents=True)
        (work / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {_SUITE} main\n")
        (work / "apt.conf").write_text(_APT_SETTINGS.format(work=work))
        command = apt, "-qq", "--config-file", work / "apt.conf"
        run(f"list the packages of Debian {_SUITE}", *command, "update")
        run(f"fetch {', '.join(packages)}", *command, "install", "--download-only", *packages)
        folder.mkdir(parents=True, exist_ok=True)
        for package in work.glob(f"archives/{only}*.deb"):
            run(f"unpack {package.name}", "dpkg-deb", "--extract", package, folder)


def _mirror() -> str:
    if chosen := os.environ.get(MIRROR):
        return chosen
    system = platform.freedesktop_os_release()
    if system["ID"] == "debian":
        source = f"Release: {system.get('VERSION_CODENAME', 'sid')}", "Component: main"
        listing = "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *source
        for address in run("read apt's sources", *listing).split():
            if address.endswith("/debian/"):
                return address
    raise Missing(f"apt has no mirror of Debian to fetch qemu from: give its URL in {MIRROR}")
