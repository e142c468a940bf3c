"""Reads the project's git checkout and history, clones it, and makes tags.

Nothing here uses the network: a clone's submodules come from the checkout's own.
"""

import os
import re
import shutil
from dataclasses import dataclass
from email.utils import parseaddr
from pathlib import Path

from packaging.version import Version

from tenure_release.errors import BadInput
from tenure_release.system import process

_RELEASE_TAG = re.compile(r"v?[0-9]{1,9}(?:\.[0-9]{1,9})+(?:\.post[0-9]{1,9})?")
_CANDIDATE_MARK = "Manifest SHA-256:"  # in the message of a candidate's tag
_SUBMODULE_MODE = "160000"
# With these, a clone's files have the bytes that were committed.
_EXACT = ("core.autocrlf=false", "core.eol=lf", f"core.hooksPath={os.devnull}")


@dataclass(frozen=True)
class Checkout:
    commit: str
    changes: tuple[str, ...]  # changed or untracked paths


def read_checkout(root: Path) -> Checkout | None:
    """Return None for a folder that is not the top of a checkout, such as an unpacked sdist."""
    if not (root / ".git").exists():
        return None
    return Checkout(_head(root), tuple(_status(root, untracked="normal")))


def clone_commit(root: Path, commit: str, folder: Path) -> Path:
    """Check out `commit` and its submodules in `folder`, out of reach of the working tree."""
    _clone(root, commit, folder)
    for path, recorded in submodules(folder).items():
        clone_commit(_require_submodule(root, path), recorded, folder / path)
    return folder


def clone_working_tree(root: Path, folder: Path) -> Path:
    """Clone the last commit, and repeat the uncommitted changes there. Ignored files stay behind.

    Git decides what is source, not a build backend, since only git reads every ignore list.
    """
    _clone(root, _head(root), folder)
    changes = _status(root, untracked="all")
    for name in changes:
        if _is_file_or_link(folder / name):
            (folder / name).unlink()
    present = [name for name in changes if changes[name] != "D " and _is_file_or_link(root / name)]
    for name in present:
        shutil.rmtree(folder / name, ignore_errors=True)  # a file may have replaced a folder
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, folder / name, follow_symlinks=False)
    if added := [name for name in present if "A" in changes[name]]:
        _git(folder, "--literal-pathspecs", "add", "--force", "--", *added)
    for path in submodules(root):
        clone_working_tree(_require_submodule(root, path), folder / path)
    return folder


def tracked_files(root: Path) -> list[str]:
    return _git(root, "ls-files", "-z", "--recurse-submodules")


def submodules(root: Path) -> dict[str, str]:
    """Return the path and commit of each submodule that `git submodule update` checks out."""
    if not (root / ".gitmodules").is_file():
        return {}
    entries = _git(root, "config", "-z", "--list", "--file", ".gitmodules")
    settings = dict(entry.partition("\n")[::2] for entry in entries)
    wanted = {
        path
        for key, path in settings.items()
        if key.endswith(".path") and settings.get(key.removesuffix("path") + "update") != "none"
    }
    found = {}
    for entry in _git(root, "ls-files", "-z", "--stage"):
        details, _, path = entry.partition("\t")
        if details.startswith(_SUBMODULE_MODE) and path in wanted:
            found[path] = details.split()[1]
    return found


def _require_submodule(root: Path, path: str) -> Path:
    if not (root / path / ".git").exists():
        raise BadInput(
            f"the submodule {root / path} is not checked out",
            tip="Run: git submodule update --init --recursive",
        )
    return root / path


def _clone(root: Path, commit: str, folder: Path) -> None:
    settings = [f"--config={each}" for each in _EXACT]
    action = f"check out {commit} from {root}"
    clone: process.Command = ["git", "clone", "--shared", "--no-checkout", *settings, root, folder]
    process.run(clone, to=action, error=BadInput)
    process.run(["git", "checkout", "--detach", commit], cwd=folder, to=action, error=BadInput)
    if (folder / ".gitmodules").is_file():
        _git(folder, "config", "submodule.active", ".")  # or git would not look inside them
    # A backend that reads the version from tags would take v1.2-rc1 to mean 1.2rc1.
    for name in tags(folder):
        if re.search(r"-rc[0-9]+$", name) and _CANDIDATE_MARK in tag_message(folder, name):
            _git(folder, "tag", "--delete", "--", name)


def _head(root: Path) -> str:
    return _git(root, "log", "-1", "-z", "--no-show-signature", "--format=%H")[0]


def _status(root: Path, untracked: str) -> dict[str, str]:
    """Return git's two letters for each path that is changed or untracked."""
    options = ("-z", "--porcelain", "--no-renames", f"--untracked-files={untracked}")
    return {entry[3:]: entry[:2] for entry in _git(root, "status", *options)}


def _git(root: Path, *arguments: str) -> list[str]:
    """Return the entries that git prints when it is given -z."""
    output = process.run(["git", *arguments], cwd=root, to="read the git checkout", error=BadInput)
    return output.split("\0")[:-1]


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def tags(root: Path) -> list[str]:
    return process.run(["git", "tag", "--list"], cwd=root, to="list the tags").split()


def make_tag(root: Path, name: str, commit: str, message: str, tagger: str) -> None:
    """Make an annotated tag, without pushing it. git refuses a name that is taken."""
    person, address = parseaddr(tagger)
    identity = {"GIT_COMMITTER_NAME": person or tagger, "GIT_COMMITTER_EMAIL": address}
    command = ["git", "tag", "--annotate", "--no-sign", "--message", message, "--", name, commit]
    process.run(command, cwd=root, env=os.environ | identity, to=f"make the tag {name}")


def tag_message(root: Path, name: str) -> str:
    """Return "" if there is no such tag."""
    command = ["git", "for-each-ref", "--format=%(contents)", f"refs/tags/{name}"]
    return process.run(command, cwd=root, to=f"read the tag {name}")


@dataclass(frozen=True)
class Changes:
    since: str | None  # the last release's tag
    commits: tuple[tuple[str, str], ...]  # the short hash and the subject, newest first
    partial: bool  # true in a shallow clone, which may lack some commits


def changes_since_release(root: Path, commit: str, version: str) -> Changes:
    """The last release is the highest tag such as v1.2 below `version` in the commit's history."""

    def git(*arguments: str) -> str:
        return process.run(["git", *arguments], cwd=root, to="read the history")

    names = git("tag", "--list", "--merged", commit).split()
    releases = {Version(name): name for name in names if _RELEASE_TAG.fullmatch(name)}
    last = max((each for each in releases if each < Version(version)), default=None)
    since = releases[last] if last else None
    options = ("-z", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "--format=%h %s")
    log = git("log", *options, f"refs/tags/{since}..{commit}" if since else commit, "--")
    commits = tuple(entry.partition(" ")[::2] for entry in log.split("\0")[:-1])
    return Changes(since, commits, git("rev-parse", "--is-shallow-repository").strip() == "true")
