"""Makes the one sdist from which every wheel is built."""

import shutil
from pathlib import Path

from tenure_release.archives.packing import EPOCH_VARIABLE, repack_sdist
from tenure_release.build.cache import NO_CACHE, Cache
from tenure_release.environments.toolchain import Toolchain, toolchain_for
from tenure_release.evidence.artifacts import only_sdist
from tenure_release.evidence.results import SourceEvidence, save_evidence
from tenure_release.output.console import progress
from tenure_release.settings.project import load_project
from tenure_release.system import process
from tenure_release.system.files import digest, scratch
from tenure_release.system.git import Checkout, read_checkout


def make_sdist(root: Path, out: Path, cache: Cache = NO_CACHE) -> Path:
    """Pack the working tree, uncommitted changes included; the evidence says if there were any."""
    packaging = load_project(root).require_packaging()
    checkout, toolchain = read_checkout(root), toolchain_for(packaging, packaging.main)
    with scratch() as work:
        if checkout:
            inputs = "sdist", _export(root, checkout, work / "source"), toolchain.versions
            sdist = cache.fetch(inputs, out) or cache.keep(
                inputs, _pack(work / "source", toolchain, out)
            )
        else:
            sdist = _pack(root, toolchain, out)
    commit, dirty = (checkout.commit, bool(checkout.changes)) if checkout else (None, True)
    save_evidence(out, SourceEvidence(sdist.name, digest(sdist), commit, dirty))
    progress("sdist", sdist.name + (", with uncommitted changes" if commit and dirty else ""))
    return sdist


def _pack(source: Path, toolchain: Toolchain, out: Path) -> Path:
    with scratch() as work:
        process.run(
            ["python", "-m", "build", "--sdist", "--no-isolation", "--outdir", work, source],
            cwd=work,
            env=toolchain.variables | EPOCH_VARIABLE,
            to="make the sdist",
        )
        return repack_sdist(only_sdist(work), out)


def _export(root: Path, checkout: Checkout, folder: Path) -> list[tuple[str, int, str]]:
    """Copy the source to `folder`, and return each file's name, mode and hash.

    Git decides what is source, not the build backend, since only git reads every ignore list.
    """
    exported = []
    for name in sorted(checkout.files):
        if (root / name).is_file():  # it may have been deleted
            mode = 0o755 if (root / name).stat().st_mode & 0o100 else 0o644
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, folder / name)
            (folder / name).chmod(mode)
            exported.append((name, mode, digest(folder / name)))
    return exported
