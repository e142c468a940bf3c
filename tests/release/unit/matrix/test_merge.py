"""Shards on several machines merge into evidence, and only all of them are a pass."""

import shutil
import subprocess

import pytest

from support.release import COMMAND, add_cell, edit, one, release
from tenure_release.candidate.requirements import require_evidence
from tenure_release.errors import CheckFailed
from tenure_release.evidence.results import MatrixEvidence, load_evidence
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest


def untested_copy(source, folder):
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.matrix.json", "matrix"))


@pytest.fixture(scope="module")
def shards(tmp_path_factory, signed_demo):
    """Each is run on a copy of the built files alone. The first has cpu and gpu-real."""
    folders = []
    for number in 1, 2:
        machine = tmp_path_factory.mktemp("machine")
        untested_copy(signed_demo / "dist", machine / "dist")
        run = release("matrix", "--profile=release", f"--shard={number}/2", cwd=machine)
        assert "Only part of the release profile" in run.assert_ok().stdout
        folders.append(machine / f"dist/matrix/release-shard-{number}-of-2")
    return folders


@pytest.fixture
def untested(tmp_path, signed_demo):
    return untested_copy(signed_demo, tmp_path / "project")


def admitted(root):
    policy = load_policy(root / "release/policy.toml")
    return require_evidence(load_project(root), policy, root / "dist", "release")


def changed(shard, folder, old, new):
    edit(shutil.copytree(shard, folder) / "run.json", old, new)
    return folder


def test_shards_share_out_every_cell_once(demo):
    def listed(*options):
        return release("matrix", "--list", *options, cwd=demo).assert_ok().stdout.split()

    assert sorted(listed("--shard=1/2") + listed("--shard=2/2")) == sorted(listed())
    assert listed("--cell=gpu-*", "--shard=2/2") == ["gpu-real"]


def test_all_shards_together_are_evidence_for_a_candidate(untested, shards):
    run = release("matrix", "--merge", shards[0], shards[1] / "run.json", cwd=untested)
    assert "The release profile: 2 passed, 0 failed, 1 not run." in run.assert_ok().stdout
    assert admitted(untested)


@pytest.mark.parametrize(("chosen", "missing"), [([0], "gpu-simulated"), ([1, 1], "cpu, gpu-real")])
def test_missing_shard_is_no_pass(untested, shards, chosen, missing):
    run = release("matrix", "--merge", *(shards[each] for each in chosen), cwd=untested)
    run.assert_refused(1, f"no run has {missing}")
    assert "<error" in (untested / "dist/matrix/release-merged/junit.xml").read_text()
    with pytest.raises(CheckFailed, match="was not run"):
        admitted(untested)


def test_filtered_run_is_no_evidence_for_a_candidate(untested):
    run = release("matrix", "--profile=release", "--cell=cpu", "--cell=gpu-sim*", cwd=untested)
    assert "1 not selected" in run.assert_ok().stdout
    with pytest.raises(CheckFailed, match="gpu-real was not run"):
        admitted(untested)


def test_shards_of_other_bytes_are_refused(untested, shards):
    edit(untested / "answer.c", "2 *", "3 *")
    release("build", cwd=untested).assert_ok()
    release("matrix", "--merge", *shards, cwd=untested).assert_refused(1, "about other bytes")
    assert not list(untested.glob("dist/evidence/*.matrix.json"))


@pytest.mark.parametrize(
    ("old", "new", "status", "expected"),
    [
        ('"status": "passed"', '"status": "failed"', 1, "the matrix failed"),
        ('"release"', '"quick"', 2, "ran the quick profile"),
        ('"installed": [', '"installed": ["0",', 1, "about other bytes"),
        ('"gpu-simulated"', '"cpu"', 1, "about other bytes"),
        ('"cells": [', '"cells": [[', 2, "is damaged"),
    ],
)
def test_good_shards_do_not_outweigh_a_bad_one(untested, shards, old, new, status, expected):
    bad = changed(shards[1], untested / "bad", old, new)
    release("matrix", "--merge", shards[0], bad, shards[1], cwd=untested).assert_refused(
        status, expected
    )


def test_machine_that_can_run_a_cell_outweighs_one_that_cannot(untested, shards):
    with_gpu = changed(shards[0], untested / "gpu", '"not run"', '"passed"')
    release("matrix", "--merge", with_gpu, *shards, cwd=untested).assert_ok()
    assert load_evidence(one(untested, "dist/*gpu*.whl"), MatrixEvidence).passed_on("real")


def test_lesser_pass_leaves_the_release_evidence(built):
    release("matrix", "cpu", cwd=built).assert_ok()
    assert admitted(built)


FLAKY = "import os\ndef test_it(): assert os.environ['MATRIX_SEED'] != '7' or os.path.exists({!r})"


def test_failure_stands_until_the_command_that_repeats_it_passes(demo, tmp_path):
    add_cell(demo, "flaky", FLAKY.format(str(tmp_path / "mended")))
    release("build", cwd=demo).assert_ok()
    whole, repeat = ("matrix", "--profile=release"), ("matrix", "--cell=flaky", "--seed=7")
    release(*whole, "--seed=1", cwd=demo).assert_ok()
    release(*repeat, cwd=demo).assert_refused(1, "the matrix failed")

    release("matrix", "--merge", "dist/matrix/release", cwd=demo).assert_refused(1, "still stands")
    release(*whole, "--cell=flaky", "--seed=8", cwd=demo).assert_ok()
    with pytest.raises(CheckFailed, match=r"counts until this passes: .* --seed 7"):
        admitted(demo)
    (tmp_path / "mended").touch()
    release(*repeat, cwd=demo).assert_ok()
    assert admitted(demo)


@pytest.mark.parametrize("status", ["passed", "failed"])
def test_machine_without_a_gpu_does_not_erase_the_result_of_one_with(built, status):
    wheel = one(built, "dist/*gpu*.whl")
    edit(built / f"dist/evidence/{digest(wheel)}.matrix.json", '"not run"', f'"{status}"')
    run = release("matrix", "--profile=release", "--cell=gpu-real", cwd=built)
    run.assert_refused(1, "gpu-real: not run")
    cells = load_evidence(wheel, MatrixEvidence).cells
    assert ("gpu-real", status) in [(cell.name, cell.status) for cell in cells]


def test_interrupted_run_keeps_its_failure(demo):
    add_cell(demo, "bad", "def test_it(): assert False")
    add_cell(demo, "slow", "import time\ndef test_it(): time.sleep(600)")
    release("build", "cpu", cwd=demo).assert_ok()
    command = [*COMMAND, "matrix", "--cell=bad", "--cell=slow"]
    with subprocess.Popen(command, cwd=demo, stderr=subprocess.PIPE, text=True) as run:
        assert any("bad: to repeat it" in line for line in run.stderr)
        run.terminate()
        assert "interrupted" in run.stderr.read()
    assert load_evidence(one(demo, "dist/*.whl"), MatrixEvidence).failed
