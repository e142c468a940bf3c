"""A full disk is an OSError that loses nothing, and a killed process leaves no scratch file."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import tenure as tn
from support.library import disk_use, ledger, run_python


@pytest.mark.parametrize("argument", ["dir", "path"])
def test_file_workspace_on_a_full_disk_names_the_folder_and_size(argument, tmp_path):
    """numpy/numpy 21964"""
    disk = os.statvfs(tmp_path)
    size = f"{disk.f_blocks * disk.f_frsize // 2**40 + 1} TiB"
    with pytest.raises(OSError, match=f"cannot reserve {size}") as caught:
        tn.Workspace(size, **{argument: tmp_path / "file" if argument == "path" else tmp_path})
    assert (caught.value.errno, list(tmp_path.iterdir())) == (errno.ENOSPC, [])
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize("make", [tn.empty, np.empty])
def test_disk_that_is_too_small_is_an_oserror_and_loses_nothing(make, in_a_file, tmp_path):
    disk = os.statvfs(tmp_path)
    with in_a_file(tmp_path):
        held = np.arange(1000)
    before = ledger("file")
    with (
        pytest.raises(OSError, match=r"cannot reserve .*iB for the") as caught,
        in_a_file(tmp_path),
    ):
        make(2 * disk.f_blocks * disk.f_frsize, "u1")
    assert isinstance(caught.value, tn.OutOfMemory)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path))
    assert (ledger("file"), held.sum()) == (before, 499_500)


@pytest.mark.parametrize("size", ["100TiB", "1PiB"])
def test_size_beyond_the_address_space_is_the_same_error(size, tmp_path):
    with pytest.raises(OSError, match="No space left") as caught:
        tn.Workspace(size, dir=tmp_path)
    assert caught.value.filename == str(tmp_path)


def test_reservation_that_the_kernel_refuses_leaves_the_workspace_working(tmp_path):
    output = run_python(f"""
        import os, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 * 2**20,) * 2)
        os.chdir({str(tmp_path)!r})
        try:
            tn.Workspace("9MiB", path="too large")
        except OSError as error:
            print(error.strerror.split(" (")[0], os.listdir())
        with tn.Workspace(dir="."):
            held = np.ones(2**20, "u1")
            try:
                tn.ones(8 * 2**20, "u1")
            except OSError as error:
                print(error.strerror.split(" (")[0], np.sum(held + held))
    """)
    assert output.splitlines() == [
        "cannot reserve 9 MiB for the workspace of 9 MiB []",
        "cannot reserve 8 MiB for the workspace 2097152",
    ]


@pytest.mark.parametrize("make", [np.empty, np.ones])
def test_array_beside_freed_ones_is_written_without_new_disk_space(make, tmp_path):
    """A huge page would cover the gaps too, and on a full disk the write would be a SIGBUS."""
    with tn.budget(0, spill=tmp_path):
        arrays = [make(300_000, "u1") for _ in range(30)]
    del arrays[::2]
    tn.trim()
    reserved = disk_use(tmp_path)
    for array in arrays:
        array[:] = 1
    assert disk_use(tmp_path) < reserved + 300_000


@pytest.mark.parametrize("context", ["tn.Workspace(dir='.')", "tn.budget(0, spill='.')"])
def test_scratch_file_vanishes_after_kill_9(context, tmp_path):
    """The process holds one file, and is killed while it creates, grows or closes others."""
    code = f"""if True:
        import numpy as np, tenure as tn
        with {context}:
            print(tn.locate(held := np.ones(10**6)).place, flush=True)
        while True:
            with {context}:
                np.ones(10**5), np.ones(10**6)
    """
    command = [sys.executable, "-P", "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"file\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        finally:
            process.kill()
    assert (process.returncode, list(tmp_path.iterdir())) == (-signal.SIGKILL, [])
