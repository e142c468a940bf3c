"""A throwaway environment that has the wheels, the test tools, and this machine's packages.

A venv that is made from a venv cannot see the first one's packages, so each is linked into it.
PYTHONPATH would not do: tests replace it for their children, and CuPy looks for NVIDIA's libraries
only in site-packages itself.
"""

import importlib.resources
import json
import os
import re
import site
import sys
import time
import tomllib
import venv
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from gpu_check import built
from gpu_check.errors import CannotRun
from gpu_check.jobs import Job, run_jobs

PLUGIN = "gpu_check_plugin"

_PREFLIGHT = "gpu_check_preflight"
_SECONDS_TO_SET_UP = 120
# They would steer Python or the tests. The simulator's own settings stay.
_DROPPED = re.compile(r"PYTHON|PYTEST_|MATRIX_|TENURE_(?!SIM_)")


class Environment:
    def __init__(self, folder: Path, *, with_pip: bool = False) -> None:
        self.folder = folder
        venv.create(folder / "venv", symlinks=True, with_pip=with_pip)
        self.python = folder / "venv/bin/python"
        self.packages = next(folder.glob("venv/lib/python*/site-packages"))
        self.cwd = folder / "run"  # the tests, away from the source
        self.cwd.mkdir()
        self.variables = {k: v for k, v in os.environ.items() if not _DROPPED.match(k)}
        self.variables |= {"TMPDIR": str(folder), "PYTHONUNBUFFERED": "1"}
        self._jobs = 0
        own = importlib.resources.files("gpu_check")
        for name, module in ("plugin.py", PLUGIN), ("preflight.py", _PREFLIGHT):
            (self.packages / f"{module}.py").write_bytes((own / name).read_bytes())

    def copy_tests(self, source: Path) -> dict[str, Any]:
        """Copy what a matrix cell would, and return the matrix's settings."""
        settings = tomllib.loads((source / "ci/matrix.toml").read_text(encoding="utf-8"))
        for name in settings["copy"]:
            (source / name).rename(self.cwd / name)
        return settings

    def unzip(self, wheels: Iterable[Path]) -> None:
        """Unzipping is enough to install these: the tests need none of their scripts."""
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.packages)

    def link(self, folders: Iterable[Path]) -> None:
        """Link packages in, except Tenure, pytest plugins and those that are already here."""
        own = {_project(each) for each in self.packages.iterdir()}
        for folder in folders:
            _link_entries(folder, self.packages, own)

    def job(self, *arguments: str | Path, under: Iterable[str] = (), **variables: str) -> Job:
        """A job that runs this environment's Python."""
        self._jobs += 1
        command = [*under, self.python, "-P", "-X", "faulthandler", *arguments]
        return Job(command, self.cwd, self.variables | variables, self.folder / f"{self._jobs}.log")

    def require(self, *arguments: str | Path, tip: str) -> str:
        """Run a job that must succeed, and return its output."""
        job = self.job(*arguments)
        run_jobs([job], time.monotonic() + _SECONDS_TO_SET_UP)
        if job.status != 0:
            output = job.last_line() if job.status == 1 else f"Python {job.ending}:\n{job.output()}"
            raise CannotRun(output, tip)
        return job.output()

    def preflight(self, question: str, tip: str) -> tuple[Any, str]:
        """Run preflight.py, and return its answer and its output."""
        answer = self.folder / f"{question}.json"
        printed = self.require("-m", _PREFLIGHT, question, answer, tip=tip)
        return json.loads(answer.read_bytes()), printed


def prepare(dist: Path, variant: str | None, folder: Path) -> tuple[Environment, str]:
    """Make the environment, and return it with its variant: by default, the one for CuPy."""
    if (dist / built.OFFLINE).is_dir():
        return _from_downloads(dist, variant or "cu13", folder), variant or "cu13"
    environment = Environment(folder)
    environment.unzip([built.wheel(dist), *(dist / built.TOOLS).glob("*.whl")])
    environment.link(_site_folders())
    tip = f"Run this with a Python that has NumPy and CuPy. This one is {sys.executable}."
    matching, _ = environment.preflight("variant", tip)
    if matching not in built.VARIANTS or matching != (variant or matching):
        raise CannotRun(
            f"this Python's CuPy is for {matching}, not {variant or ' or '.join(built.VARIANTS)}",
            "Run this with a Python whose CuPy is for the CUDA major that you want to check.",
        )
    environment.unzip([built.wheel(dist, matching)])
    return environment, matching


def offline_requirements(dist: Path, variant: str) -> list[str]:
    """The two wheels are given by their paths, so that no index is asked for either."""
    ours = f"{built.wheel(dist)}[{variant}]", str(built.wheel(dist, variant))
    return [*ours, "hypothesis", "psutil", "pytest"]


def _from_downloads(dist: Path, variant: str, folder: Path) -> Environment:
    """Make an environment that uses none of this machine's packages."""
    environment = Environment(folder, with_pip=True)
    environment.require(
        *("-m", "pip", "install", "--isolated", "--no-compile", "--no-index"),
        *("--find-links", str(dist / built.OFFLINE), *offline_requirements(dist, variant)),
        tip=f"Run ci/gpu-check {variant} --download where there is a network.",
    )
    return environment


def _site_folders() -> Iterator[Path]:
    """Where this Python finds packages, in its own order."""
    chosen = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    folders = (Path(each).absolute() for each in (*chosen, *user, *site.getsitepackages()) if each)
    return filter(Path.is_dir, folders)


def _project(entry: Path) -> str:
    """The same for a package and for any version's .dist-info."""
    return entry.name.lower().partition("-")[0]


def _link_entries(source: Path, target: Path, skipped: Collection[str] = ()) -> None:
    for entry in source.iterdir():
        link, name = target / entry.name, _project(entry)
        if name in skipped or name == "__pycache__" or re.search(r"(\b|_)tenure(\b|_)", name):
            continue
        if _is_pytest_plugin(entry):
            continue
        if not os.path.lexists(link):
            link.symlink_to(entry)
        elif _is_namespace(entry) and _is_namespace(link):  # such as `nvidia`, in two folders
            if link.is_symlink():
                earlier = link.readlink()
                link.unlink()
                link.mkdir()
                _link_entries(earlier, link)
            _link_entries(entry, link)


def _is_pytest_plugin(entry: Path) -> bool:
    """Any pytest that a test starts would load such a plugin, even one for another version."""
    file = entry / "entry_points.txt"
    return file.is_file() and b"[pytest11]" in file.read_bytes()


def _is_namespace(path: Path) -> bool:
    return path.is_dir() and not path.suffix and not (path / "__init__.py").exists()
