"""How `verify --quick` grows with the number of wheels, on a real project from the index."""

import contextlib
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness.report import at_most, print_table
from support.release import COMMAND, commit, one, release
from support.release.real_projects import PLATFORMS, PROJECTS, download, make_repository
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import VoteRules
from tenure_release.system.files import cache_folder
from tenure_release.system.gpg import private_keyring

COUNTS = 10, 20, 40
PYTHONS = "3.14", "3.13", "3.12", "3.11", "3.10"


def published(project):
    """Return a folder with the sdist, and enough wheels of several systems and Pythons."""
    parent = cache_folder() / "many-wheels"
    parent.mkdir(parents=True, exist_ok=True)
    folder = download(project, parent)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    for python, platform in itertools.product(PYTHONS, PLATFORMS):
        if len(list(folder.glob("*.whl"))) < max(COUNTS):
            options = ("--python-version", python, "--platform", platform)
            subprocess.check_call([*pip, *options, f"{project.name}=={project.version}"])
    return folder


def sign_candidates(project, work):
    """Return the project's repository, and a candidate for each of COUNTS."""
    files = published(project)
    root = make_repository(files, work / "project")
    with private_keyring() as keyring:
        (root / "release").mkdir()
        (root / "release/KEYS").write_text(keyring.export(keyring.generate("rm@example.org")))
        write_roster(root / "release/voters.toml", VoteRules())
        commit(root)
        for count in COUNTS:
            (wheelhouse := work / str(count)).mkdir()
            # Every candidate gets the same mix of systems.
            wheels = sorted(files.glob("*.whl"))[:: max(COUNTS) // count][:count]
            for file in one(files, "*.tar.gz"), *wheels:
                shutil.copy(file, wheelhouse)
            options = ("--number", count, "--base-url", "https://example.org/rc", "--no-matrix")
            release(
                "rc", "--from", wheelhouse, *options, cwd=root, GNUPGHOME=keyring.home
            ).assert_ok()
    return root, [one(root, f"dist/rc/*-rc{count}") for count in COUNTS]


def cost(*arguments, cwd):
    """Return the CPU seconds and the peak MiB of a command, with every process that it starts."""
    quiet = subprocess.DEVNULL
    with psutil.Popen([*COMMAND, *arguments], cwd=cwd, stdout=quiet, stderr=quiet) as command:
        peak = 0
        while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [command, *command.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            time.sleep(0.01)
    _, status, usage = ended
    if status:
        raise RuntimeError(f"{arguments} ended with {os.waitstatus_to_exitcode(status)}")
    return usage.ru_utime + usage.ru_stime, peak / 2**20


def run(rounds, project=PROJECTS[0]):
    with tempfile.TemporaryDirectory() as folder:
        root, candidates = sign_candidates(project, Path(folder))
        options = ("--keys", "release/KEYS", "--source", ".", "--quick")
        runs = [
            [cost("verify", each, *options, cwd=root) for each in candidates] for _ in range(rounds)
        ]
    seconds = [statistics.median(run[0] for run in each) for each in zip(*runs, strict=True)]
    peaks = [max(run[1] for run in each) for each in zip(*runs, strict=True)]
    rows = [
        [str(count), f"{cpu:.2f}", f"{peak:.0f}"]
        for count, cpu, peak in zip(COUNTS, seconds, peaks, strict=True)
    ]
    title = f"verify --quick --source, on {project.name} {project.version}"
    print_table(title, ["Wheels", "CPU seconds", "Peak MiB"], rows)
    return [
        at_most("verify --quick on 40 wheels, over 20", seconds[2] / seconds[1], 2),
        at_most("verify --quick on 40 wheels", peaks[2], 300, " MiB"),
    ]
