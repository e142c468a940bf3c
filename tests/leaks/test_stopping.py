"""However the check ends, it leaves no process and no temporary file."""

import os
import select
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

TESTS = """
import os, pathlib, signal, subprocess, time, pytest

is_repeat = pathlib.Path("torn down").exists()

@pytest.fixture(scope="session")
def server():
    with open("alive", "w") as alive:
        process = subprocess.Popen(["sleep", "60"], stdout=alive)
    yield
    time.sleep(0.2)
    process.kill()
    print("done", file=open("torn down", "a"))

def test_it(server):
    if is_repeat:
        {action}
        time.sleep(60)
"""


@pytest.mark.parametrize(
    ("action", "status", "teardowns"),
    [
        ("os.killpg(os.getppid(), signal.SIGINT)", pytest.ExitCode.INTERRUPTED, 2),  # Ctrl-C
        ("os.kill(os.getppid(), signal.SIGTERM)", -signal.SIGTERM, 2),
        ("os._exit(7)", pytest.ExitCode.OK, 1),
    ],
)
def test_nothing_is_left_behind(action, status, teardowns, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS.format(action=action))
    (tmp_path / "pytest.ini").touch()
    (temporary := tmp_path / "temporary").mkdir()
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    try:
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "tenure_leaks.plugin", "--leaks"],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(temporary)},
            start_new_session=True,
            # A shell has its background jobs ignore this signal.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            check=False,
        )
        assert select.select([alive], [], [], 10)[0], "the fixture's process is still running"
    finally:
        os.close(alive)
    assert done.returncode == status
    assert (tmp_path / "torn down").read_text().count("done") == teardowns
    assert list(temporary.iterdir()) == []
