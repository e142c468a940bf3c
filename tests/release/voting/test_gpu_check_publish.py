"""A result of ci/gpu-check, through `rc` or a voter's report, to `publish`. Each is made up."""

import pytest

from support.release import release
from support.release.gpu_check import forge, gpu_check
from support.release.voting import WAIVE, publish
from tenure_release.system.gpg import private_keyring


@pytest.fixture
def rc(manager):
    def sign(root, number):
        options = ("--number", number, "--base-url", f"https://example.org/rc/1.0-rc{number}")
        return release("rc", *options, cwd=root, GNUPGHOME=manager[0].home)

    return sign


def test_pass_survives_the_rebuild_and_the_matrix_of_rc(demo, rc, index, tmp_path):
    release("build", cwd=demo).assert_ok()
    gpu_check("import", forge(demo / "dist", tmp_path), "--dist", demo / "dist").assert_ok()
    assert "gpu-real: not run" in rc(demo, 1).assert_ok().stderr
    run = publish(demo / "dist/rc/1.0-rc1", index.url, "--dry-run").assert_ok()
    assert ".whl: passed on a real GPU, in the candidate's evidence" in run.stdout


@pytest.mark.parametrize(
    "result", [{"device": "simulated", "sanitizer": "not run"}, {"guard": "cut off"}]
)
def test_simulated_or_unfinished_run_is_not_published(result, built, rc, index, tmp_path):
    run = gpu_check("import", forge(built / "dist", tmp_path, **result), "--dist", built / "dist")
    assert "Reports:" in run.stdout
    rc(built, 2).assert_ok()
    publish(built / "dist/rc/1.0-rc2", index.url).assert_refused(1, "no real GPU has tested gpu")
    assert not index.uploads


def test_failure_stops_the_next_candidate(built, rc, tmp_path):
    result = forge(built / "dist", tmp_path, guard="failed")
    gpu_check("import", result, "--dist", built / "dist").assert_refused(1)
    rc(built, 2).assert_refused(1, "gpu-real: failed")


def test_signed_candidate_takes_a_result_as_a_voters_report(candidate, keys, index, tmp_path):
    def report(name, **result):
        file = tmp_path / f"{name}.json"
        options = ("--dist", candidate, "--keys", keys, "--report", file)
        gpu_check("import", forge(candidate, tmp_path / name, **result), *options)
        keyring.sign(file, voter)
        return "--dry-run", "--report", file

    with private_keyring() as keyring:
        voter = keyring.generate("Voter <voter-2@rehearsal.example>")
        keys.write_text(keys.read_text() + keyring.export(voter))
        passed, simulated = report("passed"), report("simulated", device="simulated")
        failed = report("failed", suite="failed")
    assert (
        "rehearsal-2's signed report" in publish(candidate, index.url, *passed).assert_ok().stdout
    )
    publish(candidate, index.url, *simulated).assert_refused(1, "no real GPU has tested gpu")
    publish(candidate, index.url, *failed, *WAIVE).assert_refused(1, "failed on a real GPU")
