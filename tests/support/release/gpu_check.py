"""For tests of ci/gpu-check: its command, and results that a test makes up."""

import subprocess
import sys
import time

from gpu_check.result import Case, Machine, Result, Step, Subject, Target, save
from support.release import ROOT, Run, one
from tenure_release.evidence.results import MatrixEvidence, load_evidence
from tenure_release.system.files import digest


def gpu_check(*arguments, command=(sys.executable, ROOT / "ci/gpu-check"), env=None):
    words = list(map(str, (*command, *arguments)))
    done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


def forged_step(name, status):
    if name == "benchmark":
        missed = Target("allocation: at most 1", "3", False, 3, 1)
        return Step(name, status, "made up", 1, time.time(), targets=(missed,))
    case = Case("test_card.py", "test_sum", 1, "failure" if status == "failed" else "passed")
    return Step(name, status, "made up", 1, time.time(), 1 + (status == "cut off"), (case,))


def forge(dist, folder, device="real", **statuses):
    """A result for the demo's GPU wheel, which no GPU has seen. None leaves a step out."""
    wheels = {each.name: digest(each) for each in dist.glob("*.whl")}
    sdist = one(dist, "*.tar.gz")
    subject = Subject("gpu", wheels, {sdist.name: digest(sdist)}, "c0ffee", False, 7)
    statuses = dict.fromkeys(("suite", "benchmark", "guard", "sanitizer"), "passed") | statuses
    steps = tuple(forged_step(*each) for each in statuses.items() if each[1])
    folder.mkdir(exist_ok=True)
    save(Result(subject, Machine(device, f"a {device} card", "3.12.3"), steps), folder)
    return folder / "result.json"


def cells_of(wheel):
    return {cell.name: cell for cell in load_evidence(wheel, MatrixEvidence).cells}
