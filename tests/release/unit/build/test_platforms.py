"""A variant has a wheel for each platform and each Python ABI in its settings."""

import io
import sys
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

from support.release import MACHINE, OTHER_MACHINE, ROOT, edit, one, release
from tenure_release.build import Engine, rebuild_differences, rebuild_obstacle
from tenure_release.environments import interpreters
from tenure_release.errors import BadInput
from tenure_release.evidence.results import BuildEvidence, load_evidence
from tenure_release.settings import platforms
from tenure_release.settings.packaging import load_packaging
from tenure_release.settings.project import load_project

BUILD, VARIANT = "packaging/build.toml", "packaging/gpu/variant.toml"
ABIS = 'abis = ["cp311-abi3", "cp399-cp399t"]\ntools ='


@pytest.fixture
def demo(demo):
    """With both platforms."""
    edit(demo / BUILD, f'platform = "manylinux_2_28_{MACHINE}"\n', "")
    with (demo / BUILD).open("a") as settings:
        for each in MACHINE, OTHER_MACHINE:
            settings.write(f"[platforms.manylinux_2_28_{each}]\n")
            settings.write(f'environment.CC = "python-zig cc -target {each}-linux-gnu.2.28"\n')
    return demo


@pytest.fixture
def pythons(tmp_path, monkeypatch):
    """Adds a stand-in for a Python to a machine that has no other, and no micromamba."""
    for name in "PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "TENURE_RELEASE_CACHE":
        monkeypatch.setenv(name, str(tmp_path))

    def add(version, machine=MACHINE, headers=True):
        (folder := tmp_path / f"versions/{version}-{machine}-{headers}/bin").mkdir(parents=True)
        program = folder / "python3.99t"
        program.write_text(f"#!/bin/sh\nprintf '%s\\n' {version} {machine} '{folder}'\n")
        program.chmod(0o755)
        if headers:
            (folder / "Python.h").touch()
        return program

    return add


@pytest.mark.parametrize(
    ("names", "abis", "free_threaded", "expected"),
    [
        ([], [], False, [f"abi3 {MACHINE}"]),
        ([], [], True, [f"cp314t {MACHINE}"]),
        (["aarch64"], [], False, ["abi3 aarch64"]),
        ([], ["all"], False, [f"abi3 {MACHINE}", f"cp314t {MACHINE}"]),
        (["all"], ["cp314t"], False, ["cp314t x86_64", "cp314t aarch64"]),
        (["all"], [], True, ["abi3 x86_64", "cp314t x86_64", "abi3 aarch64", "cp314t aarch64"]),
    ],
)
def test_default_is_this_machine_and_python(monkeypatch, names, abis, free_threaded, expected):
    packaging = load_packaging(ROOT)
    monkeypatch.setattr(platforms, "is_free_threaded", lambda: free_threaded)
    python = SimpleNamespace(version_info=SimpleNamespace(minor=14), platform="linux")
    monkeypatch.setattr(platforms, "sys", python)
    tags = packaging.select_tags(names, abis)
    assert [f"{tag.abi.name} {tag.platform.architecture}" for tag in tags] == expected


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (BUILD, "tools =", 'platform = "manylinux_2_28_x86_64"\ntools =', "both set"),
        (BUILD, f"2_28_{OTHER_MACHINE}]", f"2_34_{MACHINE}]", "one table for each architecture"),
        (BUILD, "[platforms.manylinux_2_28_", "[platforms.", "must be a tag"),
        (BUILD, "environment.CC", "enviroment.CC", "Did you mean 'environment'?"),
        (BUILD, "tools =", 'abis = ["cp314t"]\ntools =', "tags such as cp311-abi3"),
        (BUILD, "tools =", 'abis = ["cp311-abi3", "cp312-abi3"]\ntools =', "same ABI twice"),
        (VARIANT, "extends", 'platforms = ["aarch46"]\nextends', "Did you mean 'aarch64'?"),
        (VARIANT, "extends", "extra-gpu-architectures.arm = [87]\nextends", "platform 'arm'"),
        (VARIANT, "extends", 'cross-requires = ["numpy"]\nextends', "cannot hold 'numpy'"),
    ],
)
def test_wrong_setting_is_named(demo, file, old, new, expected):
    edit(demo / file, old, new)
    with pytest.raises(BadInput) as caught:
        load_project(demo)
    assert expected in f"{caught.value} {caught.value.tip}"


def test_wheel_that_the_settings_lack_is_refused(demo):
    edit(demo / VARIANT, "extends", f'platforms = ["{MACHINE}"]\nextends')
    release("build", "--platform=aarch46", cwd=demo).assert_refused(2, "Did you mean 'aarch64'?")
    run = release("build", "gpu", "--platform", OTHER_MACHINE, cwd=demo)
    run.assert_refused(2, f"gpu has no wheel for {OTHER_MACHINE}")


def test_cross_built_wheel_is_for_its_platform_and_rebuilds_to_the_same_bytes(demo, tmp_path):
    edit(demo / VARIANT, "extends", f'platforms = ["{MACHINE}"]\nextends')
    release("build", "--platform=all", cwd=demo).assert_ok()
    assert len(list(demo.glob("dist/*.whl"))) == 3
    wheel = demo / f"dist/tenure_demo-1.0-py3-none-manylinux_2_28_{OTHER_MACHINE}.whl"
    with zipfile.ZipFile(wheel) as archive:
        library = ELFFile(io.BytesIO(archive.read("demo/libanswer.so")))
    assert library["e_machine"] == f"EM_{OTHER_MACHINE.upper()}"

    project, evidence = load_project(demo), load_evidence(wheel, BuildEvidence)
    assert rebuild_obstacle(project, evidence) == ""
    assert "kind of machine" in rebuild_obstacle(project, replace(evidence, machine=OTHER_MACHINE))
    found = rebuild_differences(project, one(demo, "dist/*.tar.gz"), [wheel], tmp_path, Engine())
    assert found == {wheel.name: []}


def test_audit_requires_a_platforms_own_gpu_architectures(built):
    edit(built / VARIANT, "extends", f"extra-gpu-architectures.{MACHINE} = [87]\nextends")
    run = release("audit", one(built, "dist/*gpu*.whl"), cwd=built)
    assert (run.status, "no cubin for the declared sm_87" in run.stdout) == (1, True)


def test_backend_that_builds_another_abi_is_a_finding(demo):
    own = f"cp3{sys.version_info.minor}"
    tag = f"{own}-{own}{'t' * platforms.is_free_threaded()}"
    edit(demo / BUILD, "tools =", f'abis = ["{tag}"]\ntools =')
    release("build", "cpu", cwd=demo).assert_refused(1, "-py3-none-", f"not a wheel for {tag}")


def test_python_must_be_for_this_machine_and_have_its_headers(pythons):
    pythons("3.99.1t", machine=OTHER_MACHINE)
    pythons("3.99.1t", headers=False)
    pythons("3.99.1")
    with pytest.raises(BadInput, match=r"no Python 3\.99t with its headers") as caught:
        interpreters.require_python("3.99t")
    assert "python3.99t on PATH" in caught.value.tip
    good = pythons("3.99.1t")
    assert interpreters.require_python("3.99t").path == good


def test_version_from_evidence_cannot_name_a_folder_to_fetch_into(tmp_path):
    with pytest.raises(BadInput, match="not a version of Python"):
        interpreters.require_python(str(tmp_path))


def test_free_threaded_wheel_is_rebuilt_only_with_its_own_release_of_python(demo, pythons):
    edit(demo / BUILD, "tools =", ABIS)
    name = f"tenure_demo-1.0-cp399-cp399t-manylinux_2_28_{OTHER_MACHINE}.whl"
    project, evidence = load_project(demo), BuildEvidence(name, "", "", "host", "3.99.1", {})
    evidence = replace(evidence, machine=MACHINE)
    pythons("3.99.10t")
    assert "no Python 3.99.1t" in rebuild_obstacle(project, evidence)
    pythons("3.99.1t")
    assert rebuild_obstacle(project, evidence) == ""
