import dataclasses
from datetime import UTC, datetime

import pytest

from support.release.uploads import manifest_of, wheel
from tenure_release.errors import CheckFailed
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.publish.gpu import SignedReport, Waiver, require_gpu_evidence


def test_pass_on_a_gpu_counts_only_for_the_wheel_that_was_tested(tmp_path):
    x86, arm = (wheel(tmp_path, f"manylinux_2_28_{cpu}", gpu=True) for cpu in ("x86_64", "aarch64"))
    manifest = dataclasses.replace(manifest_of(tmp_path, x86, arm), matrix=False)
    cells = (CellResult("gpu", "real", "passed", "1 passed"),)
    evidence = MatrixEvidence(x86.file, manifest.files[x86.file], "", (), cells)
    reports = [SignedReport("voter", tmp_path, (evidence,))]
    with pytest.raises(CheckFailed, match=rf"has tested thing \({arm.file}\): no report"):
        require_gpu_evidence(tmp_path, manifest, reports, ())

    waivers = [Waiver("thing", "no Arm card", datetime.now(UTC))]
    assert require_gpu_evidence(tmp_path, manifest, reports, waivers) == {
        x86.file: "passed on a real GPU, in voter's signed report",
        arm.file: "waived: no Arm card",
    }
