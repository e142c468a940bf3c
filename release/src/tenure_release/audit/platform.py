"""Whether a wheel earns its manylinux tag, as auditwheel judges it."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tenure_release import process

_MANYLINUX = re.compile(r"manylinux(?:_(\d+)_(\d+)|(1|2010|2014))_(\w+)")
_OLD_NAMES = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}


def glibc_of(platform: str) -> tuple[int, int] | None:
    """The oldest glibc that a tag promises to run on; None if it is not a manylinux tag."""
    match = _MANYLINUX.fullmatch(platform)
    if not match:
        return None
    return _OLD_NAMES[match[3]] if match[3] else (int(match[1]), int(match[2]))


def check_manylinux(wheel: Path, promised: tuple[int, int]) -> Iterator[tuple[str, str]]:
    """Yield the name and the message of each failed check."""
    # No search path: a library that this machine happens to have is still missing for users.
    command = [sys.executable, "-m", "auditwheel", "show", "--json", "--ldpaths", "", str(wheel)]
    report = json.loads(process.run(command, to=f"run auditwheel on {wheel.name}"))

    def earns(platform: str) -> bool:
        needed = glibc_of(platform)
        return needed is not None and needed <= promised

    if earns(report["overall_tag"]):
        return
    # The most lenient policy that keeps the promise says which libraries are in the way.
    upgrades = report["policy_upgrades"]
    policy = max(filter(earns, upgrades), key=lambda name: glibc_of(name) or (), default=None)
    missing = upgrades.get(policy, {}).get("libs_to_eliminate", [])
    for library in missing:
        yield "missing-library", f"it needs {library}, which is neither bundled nor allowed"
    if not missing or not earns(report["sym_tag"]):
        earned = report["sym_tag" if missing else "overall_tag"]
        yield (
            "platform-tag",
            f"it is tagged for glibc {promised[0]}.{promised[1]} but earns {earned}",
        )
