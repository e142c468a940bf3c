"""Small helpers for tests of tenure-release."""

import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
COMMAND = [sys.executable, "-P", "-m", "tenure_release"]
MACHINE = platform.machine()
OTHER_MACHINE = "aarch64" if MACHINE == "x86_64" else "x86_64"


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str

    def assert_ok(self):
        assert self.status == 0, self.stderr
        return self

    def assert_refused(self, status, *texts):
        assert self.status == status, self.stderr
        messages = [line for line in self.stderr.splitlines() if line.startswith("error: ")]
        assert len(messages) == 1, self.stderr
        for text in texts:
            assert text in self.stderr, self.stderr


def release(*arguments, cwd=None, **variables):
    """Run the real command. Whatever happens, it must not show a traceback."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


def git(root, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *identity, *arguments], cwd=root, env=env, text=True)


def commit(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", "Change")


def copy_checkout(root):
    """What git tracks or would track of Tenure itself, uncommitted changes included."""
    for name in git(ROOT, "ls-files", "-coz", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, root / name)
    return root


def copy_demo(root):
    """The demo project, on Tenure's own toolchain so that the two share a cache."""
    shutil.copytree(ROOT / "tests/release/demo", root)
    for name in ("packaging/toolchain.txt", "ci/constraints.txt"):
        shutil.copyfile(ROOT / name, root / name)
    edit(root / "packaging/build.toml", "MACHINE", MACHINE)
    return root


def add_cell(root, name, source):
    """One more for the demo's cpu variant, with this test file."""
    (root / f"checks/{name}.py").write_text(source)
    with (root / "ci/matrix.toml").open("a") as settings:
        settings.write(f'[[cell]]\nname = "{name}"\nvariant = "cpu"\ndevice = "real"\n')
        settings.write(f'pytest = ["checks/{name}.py"]\n')


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def one(folder, pattern):
    (found,) = folder.glob(pattern)
    return found


def read_json(path):
    return json.loads(path.read_text())
