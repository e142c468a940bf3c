"""Reads the project's git checkout and history, and makes tags."""

import os
import re
from dataclasses import dataclass
from email.utils import parseaddr
from pathlib import Path

from packaging.version import Version

from tenure_release.system import process

_RELEASE_TAG = re.compile(r"v?[0-9]{1,9}(?:\.[0-9]{1,9})+(?:\.post[0-9]{1,9})?")


@dataclass(frozen=True)
class Checkout:
    commit: str
    changes: tuple[str, ...]  # changed or untracked paths
    files: tuple[str, ...]  # tracked, or untracked and not ignored


def read_checkout(root: Path) -> Checkout | None:
    """Return None for a folder that is not the top of a checkout, such as an unpacked sdist."""
    if not (root / ".git").exists():
        return None

    def git(*arguments: str) -> list[str]:
        output = process.run(["git", *arguments], cwd=root, to="read the git checkout")
        return output.split("\0")[:-1]

    (commit,) = git("log", "-1", "-z", "--no-show-signature", "--format=%H")
    status = git("status", "-z", "--porcelain", "--no-renames", "--untracked-files=normal")
    files = git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return Checkout(commit, tuple(entry[3:] for entry in status), tuple(files))


def clone_commit(root: Path, commit: str, folder: Path) -> Path:
    """Check out `commit` in `folder`, where changes to the working tree cannot affect it."""
    exact = ("--config", "core.autocrlf=false", "--config", f"core.hooksPath={os.devnull}")
    action = f"check out {commit}"
    process.run(["git", "clone", "--shared", "--no-checkout", *exact, root, folder], to=action)
    process.run(["git", "checkout", "--detach", commit], cwd=folder, to=action)
    return folder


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
