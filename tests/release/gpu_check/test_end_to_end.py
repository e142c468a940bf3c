"""The pack, the run and the import, with Tenure's own wheels on the simulator: `nox -s gpu_check`,
which builds both and names their folder in GPU_CHECK_DIST."""

import dataclasses
import os
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.release import ROOT, one, read_json
from support.release.gpu_check import gpu_check
from tenure_release.candidate.manifest import Distribution
from tenure_release.errors import CheckFailed
from tenure_release.evidence.results import MatrixEvidence, load_evidence
from tenure_release.publish.gpu import SignedReport, require_gpu_evidence

DIST = Path(os.environ["GPU_CHECK_DIST"])


def borrowed_python(folder):
    """A venv with NumPy and CuPy, and without pip or any test tool."""
    venv.create(folder, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet")
    pins = ("--no-compile", "-c", ROOT / "ci/constraints.txt")
    cupy = "cupy-cuda13x" if sys.version_info < (3, 15) else "cupy-cuda12x"
    subprocess.run([*pip, *pins, "numpy", cupy], check=True)
    return folder / "bin/python"


def without_a_network():
    for command in ["unshare", "--net"], ["unshare", "--net", "--map-root-user"]:
        if subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0:
            return command
    print("NOT CHECKED: this machine does not allow a network namespace")
    return []


def files_in(folder):
    return {each for each in folder.rglob("*") if "__pycache__" not in each.parts}


def test_simulated_run_gives_evidence_that_publish_refuses(tmp_path):
    pack, out = tmp_path / "gpu-check.pyz", tmp_path / "out"
    print(gpu_check("pack", "--dist", DIST, "--output", pack).assert_ok().stdout)

    python = borrowed_python(tmp_path / "venv")
    before = files_in(tmp_path / "venv")
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "LD_LIBRARY_PATH": str(DIST / "simulator")}
    command = (*without_a_network(), python, pack)
    run = gpu_check("--out", out, "--minutes=30", command=command, env=env)  # on a busy machine
    print(run.stdout)
    assert run.status == 1, run.stderr  # since no real GPU has passed
    result = read_json(out / "result.json")
    assert [step["status"] for step in result["steps"]] == ["passed", "not run"] * 2
    assert files_in(tmp_path / "venv") == before

    gpu_check("import", out, "--dist", DIST).assert_ok()
    variant = result["subject"]["variant"]
    evidence = load_evidence(one(DIST, f"tenure_{variant}-*.whl"), MatrixEvidence)
    (cell,) = evidence.cells
    assert (cell.device, cell.status) == ("simulated", "passed")

    def clear(device):
        """As publish would, were the rest of the matrix there."""
        cells = (dataclasses.replace(cell, device=device),)
        whole = dataclasses.replace(evidence, cells=cells, missing=())
        wheel = Distribution(evidence.file, "", "plugin", variant, "cpu", True, 0)
        manifest = SimpleNamespace(
            distributions=[wheel], files={wheel.file: evidence.sha256}, matrix=True
        )
        return require_gpu_evidence(DIST, manifest, [SignedReport("voter", out, (whole,))], [])

    with pytest.raises(CheckFailed, match=f"no real GPU has tested {variant}"):
        clear(cell.device)
    assert evidence.file in clear("real")
