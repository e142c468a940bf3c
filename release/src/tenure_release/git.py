"""What git knows of the project."""

import os
from dataclasses import dataclass
from pathlib import Path

from tenure_release import process


@dataclass(frozen=True)
class Checkout:
    commit: str
    changes: tuple[str, ...]  # changed or untracked paths
    files: tuple[str, ...]  # tracked, or untracked and not ignored


def read_checkout(root: Path) -> Checkout | None:
    """None for a folder that is not the top of a checkout, such as an unpacked sdist."""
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
    """A checkout of exactly that commit, which nothing done in `root` can change."""
    exact = ("--config", "core.autocrlf=false", "--config", f"core.hooksPath={os.devnull}")
    action = f"check out {commit}"
    process.run(["git", "clone", "--shared", "--no-checkout", *exact, root, folder], to=action)
    process.run(["git", "checkout", "--detach", commit], cwd=folder, to=action)
    return folder
