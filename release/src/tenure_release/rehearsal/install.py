"""Installs each variant from the index as a user would, and computes with it."""

import json
from pathlib import Path

from packaging.utils import canonicalize_name

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.environments.installs import Installation, build_simulator
from tenure_release.environments.venvs import cached_downloads
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import third_party_requirements
from tenure_release.output.console import progress
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import Project
from tenure_release.system.files import scratch


def install_and_run(
    project: Project, candidate: Path, manifest: Manifest, variant: Distribution, index: str
) -> None:
    matrix = load_matrix(project)
    expected = manifest.installed_with(variant)
    needs = third_party_requirements(project, [candidate / each.file for each in expected])
    downloads = cached_downloads("the wheels' dependencies", needs, project.root / matrix.pins)
    with scratch() as work:
        target = project.target(variant.variant)
        simulator = (
            build_simulator(project, matrix, target, work / "simulator") if variant.gpu else None
        )
        installation = Installation(
            project, matrix, target, work / target.name, simulator=simulator
        )
        installation.environment.install(
            *("--index-url", f"{index}simple/", "--find-links", downloads),
            *("--report", work / "report.json", f"{variant.name}=={manifest.version}"),
            to=f"install {variant.name} from {index}",
        )
        fetched = {
            canonicalize_name(item["metadata"]["name"]): item["download_info"]
            for item in json.loads((work / "report.json").read_bytes())["install"]
        }
        for each in expected:
            download = fetched.get(canonicalize_name(each.name), {})
            sha256 = download.get("archive_info", {}).get("hashes", {}).get("sha256")
            if sha256 != manifest.files[each.file] or not download["url"].startswith(index):
                raise CheckFailed(f"pip did not install the candidate's {each.file} from {index}")

        probe = installation.probe()
    device = "simulated" if variant.gpu else "real"
    if probe.device != device:
        raise CheckFailed(f"{variant.variant} did not run on a {device} device: {probe.summary}")
    caveat = " (simulated driver, no real GPU)" if variant.gpu else ""
    progress("install", f"{variant.variant}: pip install {variant.name}; {probe.summary}{caveat}")
