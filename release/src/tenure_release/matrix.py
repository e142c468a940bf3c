"""The memory matrix: the sdist's own tests, run on each installed wheel."""

import platform
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from tenure_release.archives import unpack_sdist
from tenure_release.artifacts import find_wheel
from tenure_release.console import progress
from tenure_release.errors import CheckFailed
from tenure_release.evidence import CellResult, MatrixEvidence, Status
from tenure_release.files import digest, scratch
from tenure_release.installs import Installation
from tenure_release.process import in_parallel
from tenure_release.settings.matrix import Cell, load_matrix
from tenure_release.settings.project import Target, load_project, select


def run_matrix(sdist: Path, names: Sequence[str] = ()) -> list[MatrixEvidence]:
    """Test the wheels beside `sdist`: those of the named variants, or of all."""
    with scratch() as work:
        project = load_project(unpack_sdist(sdist, work / "source")[0])
        matrix = load_matrix(project)
        wheels = {
            variant: [find_wheel(project, t, sdist.parent) for t in project.installed_with(variant)]
            for variant in select(project.variants, list(names))
        }

        def test(variant: Target) -> MatrixEvidence:
            progress("matrix", f"{variant.name}: installing in a fresh environment")
            installation = Installation(project, matrix, variant, work / "variants" / variant.name)
            installation.add("the test tools", matrix.requires, wheels[variant])
            cells = [cell for cell in matrix.cells if cell.variant == variant.name]
            results = tuple(_run_cell(cell, installation) for cell in cells)
            return MatrixEvidence(
                wheels[variant][-1].name,
                digest(wheels[variant][-1]),
                sdist_sha256=digest(sdist),
                installed=tuple(map(digest, wheels[variant])),
                python=platform.python_version(),
                packages=dict(sorted(installation.environment.versions().items())),
                cells=results,
            )

        return in_parallel(test, wheels)


def require_no_failure(results: Sequence[MatrixEvidence]) -> None:
    failed = [cell for result in results for cell in result.cells if cell.status == "failed"]
    if failed:
        details = "\n".join(f"{cell.name}: {cell.detail}" for cell in failed)
        raise CheckFailed(f"the matrix failed\n{details}")


def judge(exited_well: bool, report: Path) -> tuple[Status, str]:
    """A cell passes only if pytest says so, tests ran, and none was skipped."""
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return "failed", "it left no report"

    def count(*tags: str) -> int:
        return sum(any(child.tag in tags for child in case) for case in cases)

    if failures := count("failure", "error"):
        return "failed", f"{failures} of {len(cases)} tests failed"
    if not cases:
        return "failed", "no test was selected"
    if skipped := count("skipped"):
        return "failed", f"{skipped} of {len(cases)} tests were skipped"
    if not exited_well:
        return "failed", f"{len(cases)} tests passed before that"
    return "passed", f"{len(cases)} tests"


def _run_cell(cell: Cell, installation: Installation) -> CellResult:
    status, detail = _outcome(cell, installation)
    progress("matrix", f"{cell.name}: {status}: {detail.splitlines()[0]}")
    return CellResult(cell.name, cell.device, status, detail)


def _outcome(cell: Cell, installation: Installation) -> tuple[Status, str]:
    try:
        probe = installation.probe(cell.device)
    except CheckFailed as error:
        return "failed", f"{error}\n{error.tip}".strip()
    if probe.device != cell.device:
        reason = probe.summary if probe.device == "none" else f"the device here is {probe.device}"
        # A machine may lack a GPU. It cannot lack the simulator, which was just built.
        return "not run" if cell.device == "real" else "failed", reason

    if cell.requires:  # only now, since a real GPU's libraries are large
        installation.add(f"what {cell.name} needs", cell.requires)
    report = installation.folder / f"{cell.name}.xml"
    options = ("-q", "-rfEs", "-p", "no:cacheprovider", f"--junit-xml={report}")
    result = installation.python(cell.device, "-m", "pytest", *options, *cell.pytest)
    status, detail = judge(result.ok, report)
    if status == "passed":
        return status, detail
    excerpt = result.excerpt(r"^(FAILED|ERROR|SKIPPED|Fatal)")
    log = result.save(f"matrix {cell.name}")
    return status, f"pytest {result.ending}; {detail}\n{excerpt}\nIts whole output is in {log}"
