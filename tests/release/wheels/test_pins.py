"""The pins that are tied to a version of Python have wheels for the oldest and the newest."""

import json
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from support.release import ROOT


def pinned(file, name, python):
    lines = (line.partition("#")[0].strip() for line in (ROOT / file).read_text().splitlines())
    (pin,) = (
        each
        for each in map(Requirement, filter(None, lines))
        if each.name == name
        and (not each.marker or each.marker.evaluate({"python_version": python}))
    )
    return pin.specifier


@pytest.mark.parametrize("python", ["3.11", "3.15"])
@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("packaging/toolchain.txt", "numpy"),
        ("ci/constraints.txt", "numpy"),
        ("ci/constraints.txt", "cupy-cuda12x"),
    ],
)
def test_pinned_version_has_a_wheel(file, name, python):
    options = ("--json", "--only-binary=:all:", f"--python-version={python}")
    listing = subprocess.check_output(
        [sys.executable, "-m", "pip", "index", "versions", *options, name]
    )
    assert list(pinned(file, name, python).filter(json.loads(listing)["versions"]))
