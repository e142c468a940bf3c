"""Other programs run and end alike on every system."""

import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from tenure_release.errors import MachineFault
from tenure_release.system import process

PYTHON = (sys.executable, "-I", "-S", "-u", "-c")


def wait_for(output, ending):
    text = b""
    while not text.rstrip().endswith(ending):
        text += output.read()
        time.sleep(0.01)
    return text


def test_lines_end_alike_on_every_system():
    assert process.run([*PYTHON, "print('a'); print('b')"], to="print") == "a\nb\n"


def test_waiter_that_reads_does_not_move_the_programs_output(tmp_path):
    def rewind(child, output):
        wait_for(output, b"first")
        output.seek(0)
        (tmp_path / "go").touch()
        child.wait()

    code = "import os\nprint('first')\nwhile not os.path.exists('go'): pass\nprint('second')"
    result = process.attempt([*PYTHON, code], cwd=tmp_path, waiter=rewind)
    assert result.stdout == "first\nsecond\n"


def test_ending_a_program_ends_what_it_started():
    sleeper = [*PYTHON, "import os, time; print(os.getpid(), 'asleep'); time.sleep(600)"]
    started = []

    def note(child, output):
        started.append(psutil.Process(int(wait_for(output, b"asleep").split()[0])))

    code = f"import subprocess, sys; subprocess.run({sleeper!r}, stdout=sys.stdout)"
    assert process.attempt([*PYTHON, code], waiter=note).exit_text == "timed out"
    _, alive = psutil.wait_procs(started, timeout=5)
    assert [each.status() for each in alive] in ([], [psutil.STATUS_ZOMBIE])


def test_plain_environment_is_enough_for_python():
    code = "import asyncio, getpass, pathlib, tempfile; getpass.getuser(); pathlib.Path.home()"
    process.run([*PYTHON, code], env=process.plain_environment(), to="start Python")


def test_program_in_the_current_folder_is_never_run(tmp_path, monkeypatch):
    """A voter may well be in the candidate's folder, before any signature has been checked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.fspath(tmp_path / "empty"))
    for name in ("gpg", "gpg.exe", "gpg.bat"):
        Path(name).touch(0o755)
    with pytest.raises(MachineFault, match="gpg is not installed") as caught:
        process.require("gpg")
    assert caught.value.tip.endswith(" install gnupg")


def test_crash_on_windows_is_called_a_crash():
    assert process.Result(0xC0000005, "", "").exit_text == "crashed (exception 0xC0000005)"
