"""Every variant has the same bytes wherever, whenever and however it is built."""

import json
import os
import subprocess
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support.release import COMMAND, commit, copy_checkout
from tenure_release.archives.differences import differences

LATER = "+800d"


def assert_same(files, dist, count):
    assert len(files) == count
    assert {file.name: differences(dist / file.name, file) for file in files} == {
        file.name: [] for file in files
    }


def test_another_folder_date_and_umask(every_wheel, targets, tmp_path):
    root = copy_checkout(tmp_path / "another, longer folder")
    commit(root)
    for path in root.rglob("*.*"):
        os.utime(path, (10**9, 10**9))
    # A build inherits no LD_PRELOAD, so only the sdist's own settings can move its tools' clock.
    clock = subprocess.check_output(["faketime", "-f", LATER, "printenv", "LD_PRELOAD"], text=True)
    command = ["faketime", "-f", LATER, *COMMAND]
    subprocess.run([*command, "sdist"], cwd=root, umask=0o077, check=True)
    assert_same(list(root.glob("dist/*.tar.gz")), every_wheel, 1)
    with (root / "packaging/build.toml").open("a") as settings:
        settings.write(
            f'LD_PRELOAD = "{clock.strip()}"\nFAKETIME = "{LATER}"\nNO_FAKE_STAT = "1"\n'
        )
    build = [*COMMAND, "build", *targets, "--platform=all", "--no-cache"]
    subprocess.run(build, cwd=root, umask=0o077, check=True)
    # Four each of cpu, cu12 and cu13, two of mkl, and two that are pure Python.
    assert_same(list(root.glob("dist/*.whl")), every_wheel, 16)


@pytest.mark.parametrize(
    ("name", "component", "version"),
    [
        ("tenure", "OpenBLAS", "0.3."),
        ("tenure_cu12", "CUDA", "12."),
        ("tenure_cu13", "CUDA", "13."),
        ("tenure_cu13", "NCCL", "2."),
        ("tenure_mkl", "MKL", "20"),
    ],
)
def test_sbom_fits_the_schema_and_names_what_was_built_with(every_wheel, name, component, version):
    sboms = set()
    for path in every_wheel.glob(f"{name}-*.whl"):
        with zipfile.ZipFile(path) as wheel:
            sboms |= {wheel.read(each) for each in wheel.namelist() if ".dist-info/sboms/" in each}
    assert sboms
    for text in sboms:
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text.decode()) is None
        versions = {each["name"]: each["version"] for each in json.loads(text)["components"]}
        assert versions[component].startswith(version)
