"""Wheels and native files for the audit's tests, correct unless a test says otherwise."""

import hashlib
import subprocess
import warnings
import zipfile

from tenure_release.archives.packing import record_hash
from tenure_release.audit import audit

TAG = "manylinux_2_28_x86_64"
PLAIN = "#include <stdlib.h>\nvoid *get(void) { return malloc(1); }"
LOOP = "void scale(float *x, int n) { while (n--) x[n] *= 3; }"


def compile_library(folder, variables, source=PLAIN, *flags, target="x86_64-linux-gnu.2.28"):
    (folder / "source.c").write_text(source)
    compiler = ["python-zig", "cc", "-target", target, "-shared", "-O2", "-s"]
    subprocess.check_call(
        [*compiler, folder / "source.c", *flags, "-o", "libbuilt.so"], cwd=folder, env=variables
    )
    return (folder / "libbuilt.so").read_bytes()


def pack(folder, files, name="thing", tag=TAG, *, python="py3-none", metadata="", after=None):
    """A name that starts with / is in .dist-info. `after` is written once RECORD is made."""
    path, info = folder / f"{name}-1.0-{python}-{tag}.whl", f"{name}-1.0.dist-info"
    files = {
        f"{name}/py.typed": "",
        "/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: 1.0\n{metadata}",
        "/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{tag}\n",
    } | files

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
