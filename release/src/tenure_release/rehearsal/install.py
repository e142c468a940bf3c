"""Installs each variant from the index as a user would, and computes with it."""

import json
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import canonicalize_name

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.environments.installs import Installation, build_simulator
from tenure_release.environments.venvs import Environment, cached_downloads
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import third_party_requirements, wheel_tags
from tenure_release.output.console import progress
from tenure_release.settings.matrix import has_matrix, load_matrix
from tenure_release.settings.project import Project
from tenure_release.system.files import scratch


def fits_this_python(wheel: Distribution) -> bool:
    return not wheel_tags(wheel.file).isdisjoint(sys_tags())


def install_and_run(
    project: Project, candidate: Path, manifest: Manifest, variant: Distribution, index: str
) -> None:
    """Only a project with a ci/matrix.toml has a probe to run."""
    expected = list(filter(fits_this_python, manifest.installed_with(variant)))
    needs = third_party_requirements(project, [candidate / each.file for each in expected])
    matrix = load_matrix(project) if has_matrix(project) else None
    pins = project.root / matrix.pins if matrix else None
    downloads = cached_downloads("the wheels' dependencies", needs, pins)

    def install(environment: Environment) -> None:
        report = environment.path / "report.json"
        environment.install(
            *("--index-url", f"{index}simple/", "--find-links", downloads),
            *("--report", report, f"{variant.name}=={manifest.version}"),
            to=f"install {variant.name} from {index}",
        )
        _require_candidates_files(report, {each.name for each in expected}, manifest, index)

    with scratch() as work:
        if not matrix:
            install(Environment.create(work / "environment"))
            progress("install", f"pip install {variant.name} got the candidate's wheel")
            return
        target = project.target(variant.variant)
        simulator = (
            build_simulator(project, matrix, target, work / "simulator") if variant.gpu else None
        )
        installation = Installation(
            project, matrix, target, work / target.name, simulator=simulator
        )
        install(installation.environment)
        probe = installation.probe()
    device = "simulated" if variant.gpu else "real"
    if probe.device != device:
        raise CheckFailed(f"{variant.variant} did not run on a {device} device: {probe.summary}")
    caveat = " (simulated driver, no real GPU)" if variant.gpu else ""
    progress("install", f"{variant.variant}: pip install {variant.name}; {probe.summary}{caveat}")


def _require_candidates_files(
    report: Path, names: set[str], manifest: Manifest, index: str
) -> None:
    """Check pip's report of what it installed."""
    fetched = {
        canonicalize_name(item["metadata"]["name"]): item["download_info"]
        for item in json.loads(report.read_bytes())["install"]
    }
    hashes = {manifest.files[each.file] for each in manifest.wheels}
    for name in sorted(names):
        download = fetched.get(canonicalize_name(name), {})
        sha256 = download.get("archive_info", {}).get("hashes", {}).get("sha256")
        if sha256 not in hashes or not download["url"].startswith(index):
            raise CheckFailed(f"pip did not install the candidate's {name} from {index}")
