"""The first stage: the one sdist, from which every wheel is built."""

import shutil
from pathlib import Path

from tenure_release import process
from tenure_release.artifacts import find_sdist
from tenure_release.console import progress
from tenure_release.evidence import SourceEvidence, save_evidence
from tenure_release.files import copy_whole, digest, scratch
from tenure_release.git import Checkout, read_checkout
from tenure_release.settings.project import Project
from tenure_release.toolchain import toolchain_for


def make_sdist(project: Project, out: Path) -> Path:
    """Pack the working tree, uncommitted changes included; the evidence says if there were any."""
    checkout = read_checkout(project.root)
    variables = toolchain_for(project, project.main).variables
    # Without git the backend takes a fixed date of its own.
    variables |= {"SOURCE_DATE_EPOCH": str(checkout.time)} if checkout else {}
    with scratch() as work:
        source = _export(project.root, checkout, work / "source") if checkout else project.root
        process.run(
            ["python", "-m", "build", "--sdist", "--no-isolation", "--outdir", work, source],
            cwd=work,
            env=variables,
            to="make the sdist",
        )
        sdist = copy_whole(find_sdist(project, work), out)
    commit, dirty = (checkout.commit, bool(checkout.changes)) if checkout else (None, True)
    save_evidence(out, SourceEvidence(sdist.name, digest(sdist), commit, dirty))
    progress("sdist", sdist.name + (", with uncommitted changes" if commit and dirty else ""))
    return sdist


def _export(root: Path, checkout: Checkout, folder: Path) -> Path:
    """Git, not the backend, decides what is source: it alone reads every ignore list."""
    for name in checkout.files:
        if (root / name).is_file():  # it may have been deleted
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, folder / name)
            (folder / name).chmod(0o755 if (root / name).stat().st_mode & 0o100 else 0o644)
    return folder
