"""Voters' signed reports, and waivers. The "real GPU" here is a file that the demo's probe sees."""

import pytest

from support.release import edit, read_json, release
from support.release.voting import WAIVE, publish, voted
from tenure_release.candidate.manifest import record_folder
from tenure_release.system.gpg import private_keyring


@pytest.fixture(scope="module")
def reports(tmp_path_factory, signed_demo):
    """From `verify` on a machine with a working card, and on one with a broken card."""
    found = {}
    for state in ("working", "broken"):
        folder = tmp_path_factory.mktemp(state)
        (folder / "demo-card").write_text(state)
        run = release(
            *("verify", signed_demo / "dist/rc/1.0-rc1", "--keys", signed_demo / "release/KEYS"),
            *("--no-rebuild", "--report", folder / "report.json"),
            LD_LIBRARY_PATH=folder,
        )
        found[state] = run, (folder / "report.json").read_text()
    return found


@pytest.fixture(scope="module")
def keyring():
    with private_keyring() as keyring:
        yield keyring


@pytest.fixture(scope="module")
def people(keyring):
    addresses = {"voter": "Voter-2@rehearsal.example", "stranger": "stranger@example.org"}
    return {name: keyring.generate(f"{name} <{address}>") for name, address in addresses.items()}


@pytest.fixture
def signed(tmp_path, keys, keyring, people):
    def sign(text, by="voter", in_keys=True):
        report = tmp_path / f"report-{len(list(tmp_path.iterdir()))}.json"
        report.write_text(text)
        keyring.sign(report, people[by])
        keys.write_text(keys.read_text() + keyring.export(people[by]) * in_keys)
        return report

    return sign


def test_simulated_evidence_alone_is_refused_until_it_is_waived(candidate, index):
    publish(candidate, index.url).assert_refused(1, "no real GPU has tested gpu", "--waive gpu=")
    publish(candidate, index.url, "--waive", "gpu=").assert_refused(2, "no reason")
    publish(candidate, index.url, "--waive", "gpus=why").assert_refused(2, "Did you mean 'gpu'?")
    assert not index.uploads
    run = publish(candidate, index.url, *WAIVE, "--dry-run").assert_ok()
    assert ".whl: waived: no GPU was at hand" in run.stdout


def test_voters_signed_pass_lets_the_wheel_through_and_is_kept(candidate, index, reports, signed):
    verified, text = reports["working"]
    checked, not_checked = verified.assert_ok().stdout.split("Not checked:")
    assert ("gpu-real (real device)" in checked, "rebuilds" in not_checked) == (True, True)

    publish(candidate, index.url, "--report", signed(text)).assert_ok()
    assert index.held() == voted(candidate)
    assert not (record_folder(candidate) / "waivers.json").exists()
    run = publish(candidate, index.url, "--dry-run").assert_ok()
    assert ".whl: passed on a real GPU, in rehearsal-2's signed report" in run.stdout


def test_report_without_a_real_gpu_is_said_to_lack_one(candidate, index, reports, signed):
    report = signed(reports["working"][1].replace('"real"', '"simulated"'))
    run = publish(candidate, index.url, "--report", report)
    run.assert_refused(1, "no report from rehearsal-2 holds a pass on one")


def test_failure_on_a_real_gpu_cannot_be_waived_outvoted_or_left_out(
    candidate, index, reports, signed
):
    verified, text = reports["broken"]
    verified.assert_refused(1, "the matrix failed")
    assert "gpu-real" in verified.stdout.partition("Failed:")[2].partition("Checked:")[0]

    working = ("--report", signed(reports["working"][1]))
    for options in ((*working, "--report", signed(text)), working):
        run = publish(candidate, index.url, *WAIVE, *options)
        run.assert_refused(1, "gpu-real failed on a real GPU", "cannot be waived")
    assert not index.uploads


def test_report_that_proves_nothing_is_refused(candidate, index, reports, signed):
    def refuses(report, cause):
        publish(candidate, index.url, "--report", report, "--dry-run").assert_refused(1, cause)

    text = reports["working"][1]
    refuses(report := signed(text, in_keys=False), "not in KEYS")
    refuses(signed(text, by="stranger"), "no address of a voter")
    manifest, wheel = read_json(report)["manifest_sha256"], read_json(report)["matrix"][1]["sha256"]
    refuses(signed(text.replace(manifest, "0" * 64)), "about another candidate")
    refuses(signed(text.replace(wheel, "0" * 64)), "no real GPU has tested")
    refuses(signed(text.replace('"real"', '"simulated"')), "no real GPU has tested")
    edit(report, "Python", "python")
    refuses(report, "does not match its signature")
    report.with_suffix(".json.asc").unlink()
    refuses(report, ".asc is missing")
