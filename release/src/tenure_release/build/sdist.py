"""Makes the one sdist from which every wheel is built."""

import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path

from tenure_release.archives.packing import pack_sdist
from tenure_release.build.cache import NO_CACHE, Cache
from tenure_release.build.host import run_backend
from tenure_release.environments.toolchain import Toolchain, system_toolchain, toolchain_for
from tenure_release.errors import CheckFailed
from tenure_release.evidence.results import SourceEvidence, save_evidence
from tenure_release.output.console import progress
from tenure_release.settings.packaging import load_packaging
from tenure_release.settings.project import require_source, sdist_identity
from tenure_release.system.files import digest, scratch
from tenure_release.system.git import clone_working_tree, read_checkout, tags

_MAX_LINK_DEPTH = 8


def make_sdist(root: Path, out: Path, cache: Cache = NO_CACHE) -> Path:
    """Pack the working tree, uncommitted changes included; the evidence says if there were any.

    The backend runs in a clone, so it can ask git for the version and the list of files.
    """
    require_source(root)
    packaging, checkout = load_packaging(root), read_checkout(root)
    toolchain = toolchain_for(packaging, packaging.main) if packaging else system_toolchain()
    with scratch() as work:
        source = clone_working_tree(root, work / "source") if checkout else root
        if checkout and packaging:  # only then are all the inputs known
            inputs = "sdist", checkout.commit, tags(source), _files(source), toolchain.versions
            sdist = cache.fetch(inputs, out) or cache.keep(inputs, _make(source, toolchain, out))
        else:
            sdist = _make(source, toolchain, out)
    commit, dirty = (checkout.commit, bool(checkout.changes)) if checkout else (None, True)
    save_evidence(out, SourceEvidence(sdist.name, digest(sdist), commit, dirty))
    progress("sdist", sdist.name + (", with uncommitted changes" if commit and dirty else ""))
    return sdist


def _files(source: Path) -> list[tuple[Path, int, object]]:
    """Return the name, executable bit and content of each file and link, as a key."""
    paths = {path.relative_to(source): path for path in source.rglob("*")}
    return [
        (name, path.lstat().st_mode & 0o100, path.readlink() if path.is_symlink() else digest(path))
        for name, path in sorted(paths.items())
        if ".git" not in name.parts and (path.is_symlink() or path.is_file())
    ]


def _make(source: Path, toolchain: Toolchain, out: Path) -> Path:
    with scratch() as work:
        return _repack(run_backend(toolchain, source, "sdist", work, to="make the sdist"), out)


def _repack(made: Path, out: Path) -> Path:
    """Give the sdist the normalized name that PyPI requires, fixed dates, and no links."""
    name, version = sdist_identity(made)
    files, executables = {}, set()
    with tarfile.open(made) as archive:
        members = {posixpath.normpath(each.name): each for each in archive}
        for own_name, each in members.items():
            for path, member in _follow(own_name, each, members):
                if content := archive.extractfile(member):  # not for a folder
                    inner = path.partition("/")[2]
                    files[inner] = content.read()
                    if member.mode & 0o100:
                        executables.add(inner)
    return pack_sdist(f"{name.replace('-', '_')}-{version}", files, executables, out)


def _follow(
    path: str, member: tarfile.TarInfo, members: dict[str, tarfile.TarInfo], depth: int = 0
) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Yield the member itself, or for a link, what it points to under the link's `path`."""
    if not (member.issym() or member.islnk()):
        yield path, member
        return
    base = posixpath.dirname(member.name) if member.issym() else ""
    target = posixpath.normpath(posixpath.join(base, member.linkname))
    if target in members and not members[target].isdir():
        names = [target]
    else:
        names = [name for name in members if name.startswith(f"{target}/")]
    if not names or depth > _MAX_LINK_DEPTH:
        where = "which leads back to itself" if names else "which is not in the sdist"
        raise CheckFailed(
            f"{member.name} is a link to {member.linkname}, {where}",
            tip="Make the backend include the link's target, or leave the link out.",
        )
    for name in names:
        yield from _follow(path + name.removeprefix(target), members[name], members, depth + 1)
