"""Each Python gets the wheel that pip would give it."""

import sys
from pathlib import Path

import pytest

from support.release.wheelhouse import wheelhouse
from tenure_release.matrix.cells.default import build_identifier
from tenure_release.matrix.pythons import Python, installed_pythons

LINUX = ("linux_x86_64", "manylinux_2_28_x86_64", "manylinux2014_x86_64")


def python(release, platforms=LINUX, pypy_abi=""):
    return Python(Path(), release.removesuffix("t"), release.endswith("t"), pypy_abi, platforms)


WHEELS = {
    "cp311-abi3-manylinux2014_x86_64": (python("3.13.1"), "cp313-manylinux_x86_64"),
    "cp312-cp312-manylinux_2_28_x86_64": (python("3.12.0"), "cp312-manylinux_x86_64"),
    "cp314-cp314t-linux_x86_64": (python("3.14.0t"), "cp314t-manylinux_x86_64"),
    "cp311-abi3-win32": (python("3.12.0", ("win32",)), "cp312-win32"),
    "cp311-abi3-macosx_11_0_arm64": (
        python("3.11.9", ("macosx_11_0_arm64",)),
        "cp311-macosx_arm64",
    ),
    "pp311-pypy311_pp73-manylinux2014_x86_64": (
        python("3.11.13", pypy_abi="pypy311_pp73"),
        "pp311-manylinux_x86_64",
    ),
    "py3-none-any": (python("3.9.18", ("musllinux_1_2_aarch64",)), "cp39-musllinux_aarch64"),
}


@pytest.mark.parametrize("tag", WHEELS)
def test_python_gets_its_best_wheel_under_cibuildwheels_name(tmp_path, tag):
    wheelhouse(tmp_path, {}, WHEELS)
    chooser, identifier = WHEELS[tag]
    chosen = chooser.choose(sorted(tmp_path.glob("*.whl")))
    assert (chosen.name, build_identifier(chosen, chooser)) == (f"thing-1.0-{tag}.whl", identifier)


def test_python_that_the_metadata_excludes_gets_no_wheel(tmp_path):
    wheelhouse(tmp_path, {}, metadata="Requires-Python: >=3.10\n")
    wheels = list(tmp_path.glob("*.whl"))
    assert [python(each).choose(wheels) for each in ("3.9.18", "3.10.0")] == [None, wheels[0]]


@pytest.mark.parametrize(
    ("platform", "reason"),
    [
        ("manylinux2014_x86_64.manylinux_2_17_x86_64", ""),
        ("manylinux_2_39_x86_64", "needs manylinux_2_39_x86_64, and the test machine is older"),
        ("musllinux_1_2_x86_64", "is for musl Linux x86_64, and the test machine is Linux x86_64"),
        ("win32", "is for Windows x86, and the test machine is Linux x86_64"),
    ],
)
def test_reason_names_the_system_that_the_wheel_needs(platform, reason):
    found = python("3.12.0").wrong_system(Path(f"a-1-cp39-cp39-{platform}.whl"))
    assert found.removeprefix("the wheel ") == reason


def test_pyenvs_python_is_found_and_a_broken_one_is_not(tmp_path, monkeypatch):
    for version in "good", "broken":
        (tmp_path / f"versions/{version}/bin").mkdir(parents=True)
    (tmp_path / "versions/good/bin/python3").symlink_to(sys.executable)
    (tmp_path / "versions/broken/bin/python3").symlink_to("/bin/false")
    for name in "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "PATH":
        monkeypatch.setenv(name, str(tmp_path))
    assert [each.numbers for each in installed_pythons()] == [sys.version_info[:3]]
