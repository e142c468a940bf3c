import shutil

import pytest

from support.release import add_cell, edit, read_json, release
from support.release.voting import WAIVE, publish
from tenure_release.network.urls import page_contains


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory, fresh_demo):
    root = shutil.copytree(fresh_demo, tmp_path_factory.mktemp("rehearsal") / "a demo")
    (root / "dist/rehearsal/0.9-rc1").mkdir(parents=True)
    # A cell that a release requires, and that a rehearsal's quick profile leaves out.
    add_cell(root, "thorough", "")
    with (root / "ci/matrix.toml").open("a") as settings:
        settings.write('[profile.quick]\ncells = ["cpu", "gpu-*"]\n')
    edit(root / "release/policy.toml", '["cpu"', '["thorough", "cpu"')
    return root, release("rehearse", cwd=root).assert_ok()


def test_rehearsal_says_what_was_simulated_and_ends_with_the_table(rehearsed):
    root, run = rehearsed
    header, _, cpu, gpu, _ = run.stdout.strip().splitlines()
    assert header.split() == ["file", "size", "audit", "tests", "rebuild"]
    assert cpu.split()[-4:] == ["passed", "passed", "same", "bytes"]
    assert gpu.endswith("passed (simulated GPU), not run (real GPU)  same bytes")
    assert "REHEARSAL vote" in run.stderr
    assert "ran on the stand-in (simulated driver" in run.stderr
    left = sorted(path.name for path in (root / "dist/rehearsal").iterdir())
    assert left == ["1.0-rc1", "1.0-rc1.record", "KEYS"]


def test_rehearsal_candidate_goes_to_no_other_index(rehearsed, index):
    folder = rehearsed[0] / "dist/rehearsal"
    candidate, thread = folder / "1.0-rc1", folder / "1.0-rc1.record/rehearsal-vote.mbox"
    own = read_json(candidate / "manifest.json")["rehearsal"]
    assert not page_contains(index.url, own["token"])  # so a later server on its port would not do
    for url in (index.url, own["index"]):  # its own address too, now that its server has gone
        run = publish(candidate, url, "--keys", folder / "KEYS", *WAIVE, thread=thread)
        run.assert_refused(1, "is a rehearsal")
    assert not index.uploads
