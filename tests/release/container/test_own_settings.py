"""Projects without packaging/, which their own cibuildwheel settings build."""

import subprocess
import sys
import tarfile
import zipfile

from support.release import commit, edit, one
from support.release.adopter import make_adopter
from tenure_release.evidence.results import BuildEvidence, load_evidence


def test_markupsafe_is_built_from_git_for_two_pythons(image, build_offline, tmp_path):
    """Its repository is made from its sdist, so that the test needs only a package index."""
    options = ("--quiet", "--no-deps", "--no-binary=markupsafe", f"--dest={tmp_path}")
    subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, "markupsafe==3.0.4"], check=True
    )
    with tarfile.open(one(tmp_path, "*.tar.gz")) as sdist:
        made = [each for each in sdist if "egg-info" in each.name or "PKG-INFO" in each.name]
        sdist.extractall(tmp_path, set(sdist) - set(made), filter="data")
    root = tmp_path / "markupsafe-3.0.4"
    commit(root)

    build_offline(root).assert_ok()
    wheels = sorted(root.glob("dist/*.whl"))
    assert [wheel.name.split("-")[2] for wheel in wheels] == ["cp311", "cp312"]
    for wheel, python in zip(wheels, ("3.11", "3.12"), strict=True):
        evidence = load_evidence(wheel, BuildEvidence)
        assert (evidence.engine, evidence.image, evidence.python) == ("cibuildwheel", image, python)
        # Without its C extension MarkupSafe still imports, so ask for that by name.
        program = "import sys; sys.path.insert(0, '/wheel'); import markupsafe._speedups"
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tmp_path / python)
        tag = f"cp{python.replace('.', '')}"
        run = ("run", "--rm", "--pull=never", "--network=none", f"-v={tmp_path / python}:/wheel:ro")
        subprocess.run(
            ["docker", *run, image, f"/opt/python/{tag}-{tag}/bin/python", "-c", program],
            check=True,
        )


def test_projects_commands_environment_and_overrides_are_used(build_offline, tmp_path):
    settings = """
[tool.cibuildwheel]
before-all = "echo '#define FROM_BEFORE_ALL' > made.h"
environment = { CFLAGS = "-DWORD=plain" }

[[tool.cibuildwheel.overrides]]
select = "cp312-*"
environment = { CFLAGS = "-DWORD=overridden" }
"""
    root = make_adopter(tmp_path / "a project", settings)
    edit(root / "kiln.c", "static", '#include "made.h"\nint WORD = 1;\nstatic')
    build_offline(root).assert_ok()
    for tag, word in ("cp311", b"\0plain\0"), ("cp312", b"\0overridden\0"):
        with zipfile.ZipFile(one(root, f"dist/acme_kiln-*-{tag}-manylinux*.whl")) as wheel:
            (module,) = (name for name in wheel.namelist() if name.endswith(".so"))
            assert word in wheel.read(module)


def test_projects_failed_command_is_a_finding_and_a_missing_requirement_is_not(
    build_offline, tmp_path
):
    root = make_adopter(tmp_path / "project")
    run = build_offline(root, CIBW_BEFORE_BUILD="echo error: no luck; false")
    run.assert_refused(1, "cannot build acme-kiln with cibuildwheel", "| error: no luck")
    run = build_offline(root, CIBW_BEFORE_BUILD="pip install cython")
    run.assert_refused(2, "could not install a requirement", "CIBW_ENVIRONMENT")
    assert not (root / "dist").exists()
