"""The wheels for both architectures and both kinds of Python."""

import io
import subprocess
import sys
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from support.release import ROOT, one
from tenure_release.archives.manylinux import tags_up_to
from tenure_release.environments.interpreters import require_python
from tenure_release.settings.packaging import load_packaging

PACKAGING = load_packaging(ROOT)
each_tag = pytest.mark.parametrize("tag", PACKAGING.tags_of(PACKAGING.main), ids=str)


def uv_pip(tag, *arguments):
    system = f"--python-platform={tag.platform.architecture}-manylinux_2_28"
    python = f"--python={require_python(tag.abi.python).path}"
    return [sys.executable, "-m", "uv", "pip", *arguments, "--only-binary=:all:", system, python]


@each_tag
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installer_chooses_the_wheel_for_the_machine_and_the_python(
    every_wheel, tmp_path, tag, installer
):
    if installer == "pip":
        python = require_python(tag.abi.python).path
        command = [sys.executable, "-m", "pip", "--isolated", "--python", python, "install"]
        command += [f"--platform={each}" for each in tags_up_to(tag.platform.tag)]
    else:
        command = uv_pip(tag, "install", "--offline", "--no-config", "--no-cache")
    options = ("--no-index", "--no-deps", f"--find-links={every_wheel}", f"--target={tmp_path}")
    subprocess.run([*command, *options, "tenure", "tenure-cu12", "tenure-cu13"], check=True)
    chosen = [file.read_text() for file in tmp_path.glob("*.dist-info/WHEEL")]
    assert [f"Tag: {tag}\n" in each for each in chosen] == [True] * 3


@each_tag
def test_tools_of_the_build_and_the_tests_have_wheels(tag):
    """So that the README's commands work on that machine, with that Python."""
    variants = (each for each in PACKAGING.targets if each.is_for(tag.platform))
    builds = [[*PACKAGING.tools, "build", *each.build_requires] for each in variants]
    tests = ["cuda-bindings", "cupy-cuda13x", "nvidia-cuda-cuobjdump", "hypothesis", "pypiserver"]
    for needs, more in [
        *((each, ["-c", PACKAGING.pins]) for each in builds),
        (tests, ["-c", ROOT / "ci/constraints.txt", ROOT / "release/pyproject.toml"]),
    ]:
        command = uv_pip(tag, "compile", "--quiet", "-", *more)
        subprocess.run(command, input="\n".join(needs), text=True, check=True)


@each_tag
def test_openblas_exports_nothing_that_another_blas_could(every_wheel, tag):
    with zipfile.ZipFile(one(every_wheel, f"tenure-*-{tag}.whl")) as wheel:
        (name,) = (each for each in wheel.namelist() if "libscipy_openblas" in each)
        symbols = ELFFile(io.BytesIO(wheel.read(name))).get_section_by_name(".dynsym")
    exports = {each.name for each in symbols.iter_symbols() if each["st_shndx"] != "SHN_UNDEF"}
    assert {name.partition("_")[0] for name in exports if name} == {"scipy", "tenure"}


def test_arm_libraries_load_with_64_kib_pages(every_wheel):
    alignments = []
    for path in every_wheel.glob("*_aarch64.whl"):
        with zipfile.ZipFile(path) as wheel:
            for name in (each for each in wheel.namelist() if each.endswith(".so")):
                for each in ELFFile(io.BytesIO(wheel.read(name))).iter_segments("PT_LOAD"):
                    alignments.append((each["p_vaddr"] - each["p_offset"]) % 2**16)
    assert set(alignments) == {0}
