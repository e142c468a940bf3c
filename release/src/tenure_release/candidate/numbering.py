"""Ensures that each rc number is used once. Git tags remember the numbers after dist/ is gone."""

import re
from pathlib import Path

from tenure_release.candidate.manifest import candidate_name
from tenure_release.errors import BadInput
from tenure_release.system.git import tags


def tag_name(version: str, number: int | None = None) -> str:
    """Return a candidate's tag, or the final release's tag if there is no number."""
    return f"v{version if number is None else candidate_name(version, number)}"


def require_unreleased(checkout: Path, version: str) -> None:
    if tag_name(version) in tags(checkout):
        raise BadInput(
            f"{version} is released: there is a tag {tag_name(version)}",
            tip="Set the next version in pyproject.toml.",
        )


def require_new_number(checkout: Path, parent: Path, version: str, number: int) -> None:
    """Raise unless `number` is above that of every tag, and of every candidate in `parent`."""
    existing = {name: f"the tag {name}" for name in tags(checkout)}
    existing |= {path.name: str(path) for path in parent.glob("*")}
    pattern = re.compile(rf"v?{re.escape(version)}-rc([0-9]{{1,9}})(?:\.record)?")
    used = {
        int(found[1]): where
        for name, where in existing.items()
        if (found := pattern.fullmatch(name))
    }
    if used and number <= (last := max(used)):
        raise BadInput(
            f"{used[last]} exists: numbers only go up, and a candidate never changes once signed",
            tip=f"Use --number {last + 1}.",
        )
