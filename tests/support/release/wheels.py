"""Wheels and native files for the audit's tests, correct unless a test says otherwise."""

import hashlib
import struct
import subprocess
import warnings
import zipfile

from tenure_release.archives.packing import record_hash
from tenure_release.audit import audit

TAG = "manylinux_2_28_x86_64"
PLAIN = "#include <stdlib.h>\nvoid *get(void) { return malloc(1); }"
LOOP = "void scale(float *x, int n) { while (n--) x[n] *= 3; }"
BARE = "int get(void) { return 1; }"

LINUX, LINUX_ARM, MUSL = "x86_64-linux-gnu.2.28", "aarch64-linux-gnu.2.28", "x86_64-linux-musl"
MAC, MAC_ARM = "x86_64-macos.10.13", "aarch64-macos.11.0"
WINDOWS, WINDOWS_32 = "x86_64-windows-gnu", "x86-windows-gnu"
_DLL_START = "int __stdcall _DllMainCRTStartup(void *a, long b, void *c) { return 1; }\n"


def compile_library(folder, variables, source=PLAIN, *flags, target=LINUX, name="libbuilt.so"):
    """Return the library, which is also left in `folder` for others to link with.

    Only the default system gets a C library, since zig takes seconds to build each.
    """
    (folder / "source.c").write_text(_DLL_START * ("windows" in target) + source)
    compiler = ["python-zig", "cc", "-target", target, "-shared", "-O2", "-s"]
    if not target.startswith("x86_64-linux-gnu"):
        compiler.append("-nostdlib")
    subprocess.check_call(
        [*compiler, folder / "source.c", *flags, "-o", name], cwd=folder, env=variables
    )
    return (folder / name).read_bytes()


def calling(symbol, function="PyInit_a"):
    """The source of a library that imports `symbol`. By default it is the extension module `a`."""
    return f"void {symbol}(void);\nvoid {function}(void) {{ {symbol}(); }}"


def universal(*parts):
    """Join Mach-O files, as `lipo` does."""
    header, body = struct.pack(">II", 0xCAFEBABE, len(parts)), b""
    for part in parts:
        cpu, subtype = struct.unpack_from("<II", part, 4)
        header += struct.pack(">5I", cpu, subtype, 2**14 + len(body), len(part), 14)
        body += part + bytes(-len(part) % 2**14)
    return header.ljust(2**14, b"\0") + body


def pack(
    folder,
    files,
    name="thing",
    tag=TAG,
    *,
    python="py3-none",
    metadata="",
    after=None,
    version="1.0",
):
    """A name that starts with / is in .dist-info. `after` is written once RECORD is made."""
    path, info = folder / f"{name}-{version}-{python}-{tag}.whl", f"{name}-{version}.dist-info"
    files = {
        f"{name}/py.typed": "",
        "/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}",
        "/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{tag}\n",
    } | files
    files = {member: content for member, content in files.items() if content is not None}

    def placed(files):
        return {
            info * name.startswith("/") + name: text.encode() if isinstance(text, str) else text
            for name, text in files.items()
        }

    rows = [
        f"{member},{record_hash(hashlib.sha256(content).digest())},{len(content)}\n"
        for member, content in placed(files).items()
    ]
    files |= {"/RECORD": "".join(rows) + f"{info}/RECORD,,\n"} | (after or {})
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in placed(files).items():
            if content is not None:
                archive.writestr(member, content)
    return path


def add_member(wheel, name, content):
    with zipfile.ZipFile(wheel, "a") as archive, warnings.catch_warnings(action="ignore"):
        archive.writestr(name, content)
    return wheel


def findings(wheels, project=None, sdist=None):
    """Audits them together, which is quicker. For each, "SEVERITY CHECK" and its messages."""
    found = [{} for _ in wheels]
    for messages, result in zip(found, audit(wheels, project, sdist), strict=True):
        for each in result.findings:
            key = f"{each.severity} {each.check}"
            messages[key] = messages.get(key, "") + each.message
    return found


def assert_only(check, message, *, broken, valid=(), project=None, sdist=None):
    """`broken` has findings of this check alone, and the `valid` wheels have none."""
    found, *others = findings([broken, *valid], project, sdist)
    assert list(found) == [check], found
    assert message in found[check], found
    assert others == [{}] * len(valid), others


def assert_findings(*cases, project=None):
    """Each case is a wheel, and then all its findings, as "SEVERITY CHECK: TEXT"."""
    for wheel, *expected in cases:
        (found,) = findings([wheel], project)
        wanted = dict(each.split(": ", 1) for each in expected)
        assert found.keys() == wanted.keys(), (wheel.name, expected, found)
        assert all(text in found[key] for key, text in wanted.items()), (expected, found)
