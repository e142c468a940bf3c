"""qemu-system: runs a command in a virtual Arm machine, on Debian's kernel for 16 KiB pages.

The machine has no network. It sees the Python's prefix, read-only, and the folder in TMPDIR, both
at their usual paths. Its own TMPDIR is an empty ext4 disk, since spilling needs a real one.
"""

import lzma
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from emulation.packages import cached, unpack_debian
from emulation.user_mode import EMULATED

# In the order that they load.
_MODULES = (
    *("netfs", "9pnet", "9pnet_virtio", "9p"),
    *("virtio_blk", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"),
)
_MACHINE = ("-machine", "virt", "-cpu", "cortex-a76", "-smp", "2", "-m", "2048", "-nic", "none")
_BOOT = "console=ttyAMA0 quiet panic=-1 cryptomgr.notests mitigations=off"
_DISK = "8G"  # its file takes only what is written


def fetch(cache: Path) -> Path:
    """Return a folder with qemu-system and its libraries, and with the files that it boots."""

    def fill(folder: Path) -> None:
        unpack_debian(folder / "host", "qemu-system-arm", "e2fsprogs")
        guest = folder / "guest"
        unpack_debian(guest, "busybox-static:arm64")
        unpack_debian(guest, "linux-image-arm64-16k:arm64", only="linux-image-")
        next(guest.glob("boot/vmlinuz-*")).rename(folder / "kernel")
        files = {"busybox": (guest / "usr/bin/busybox").read_bytes()}
        for number, name in enumerate(_MODULES):
            module = next(guest.glob(f"usr/lib/modules/**/{name}.ko.xz"))
            files[f"{number:02}-{name}.ko"] = lzma.decompress(module.read_bytes())
        (folder / "initramfs").write_bytes(_cpio(files))
        shutil.rmtree(guest)

    return cached(cache / "qemu-system", fill)


def run_in_machine(tools: Path, prefix: Path, command: Sequence[str]) -> int:
    """Pass the command's output on, and return its status."""
    shared = Path(os.environ["TMPDIR"])
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        files = {
            "init": Path(__file__).with_name("init.sh").read_bytes(),
            "job": _job(prefix, shared, work / "status", command).encode(),
        }
        (work / "initramfs").write_bytes((tools / "initramfs").read_bytes() + _cpio(files))
        mke2fs = [*_debian(tools, "sbin/mke2fs"), "-q", "-t", "ext4", "-b", "4096", "-T", "big"]
        settings = {"MKE2FS_CONFIG": f"{tools}/host/etc/mke2fs.conf"}
        subprocess.run(
            [*mke2fs, work / "disk", _DISK], env=settings, capture_output=True, check=True
        )

        qemu = [*_debian(tools, "bin/qemu-system-aarch64"), *_MACHINE]
        qemu += ["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]
        qemu += ["-kernel", f"{tools}/kernel", "-initrd", f"{work}/initramfs", "-append", _BOOT]
        qemu += _devices(prefix, shared, work)
        subprocess.run(qemu, env={}, stdin=subprocess.DEVNULL, check=False)
        if (work / "status").exists():
            return int((work / "status").read_text())
        console = (
            (work / "console").read_text(errors="replace") if (work / "console").exists() else ""
        )
        sys.exit(f"error: the virtual machine stopped before the command ended\n{console}")


def _devices(prefix: Path, shared: Path, work: Path) -> list[str]:
    def escaped(path: Path) -> str:
        return str(path).replace(",", ",,")

    options = [("-serial", f"file:{work}/console"), ("-device", "virtio-serial-pci")]
    options += [("-drive", f"file={escaped(work / 'disk')},format=raw,if=virtio,cache=unsafe")]
    for tag, path, more in ("prefix", prefix, ",readonly=on"), ("shared", shared, ""):
        options += [
            ("-virtfs", f"local,mount_tag={tag},security_model=none,path={escaped(path)}{more}")
        ]
    for number, stream in (1, "stdout"), (2, "stderr"):
        options += [("-chardev", f"file,id={stream},path=/dev/{stream},append=on")]
        options += [("-device", f"virtserialport,chardev={stream},nr={number}")]
    return [word for option in options for word in option]


def _job(prefix: Path, shared: Path, status: Path, command: Sequence[str]) -> str:
    """Return the shell variables that init.sh reads."""
    variables = os.environ | {"TMPDIR": "/scratch", "HOME": "/root", "PATH": "/bin"}
    values = {
        "prefix": prefix,
        "script": prefix / EMULATED,
        "shared": shared,
        "folder": shared / Path.cwd().relative_to(shared.resolve()),
        "status": status,
    }
    words = ["env", "-i", *map("=".join, variables.items()), *command]
    lines = (f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    return f"{''.join(lines)}set -- {shlex.join(words)}\n"


def _debian(tools: Path, program: str) -> list[str]:
    """The program needs a newer glibc than this machine may have, so it gets Debian's."""
    (loader,) = tools.glob("host/usr/lib/*-linux-gnu/ld-linux-*")
    return [str(loader), "--library-path", str(loader.parent), f"{tools}/host/usr/{program}"]


def _cpio(programs: Mapping[str, bytes]) -> bytes:
    """Return an archive that Linux unpacks as it boots. Several may follow one another."""
    archive = bytearray()
    for name, content in (*programs.items(), ("TRAILER!!!", b"")):
        # Inode, mode, user, group, links, time, size, four device numbers, name's size, checksum.
        fields = 0, 0o100755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0
        for part in f"070701{''.join(f'{each:08x}' for each in fields)}{name}\0".encode(), content:
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)
