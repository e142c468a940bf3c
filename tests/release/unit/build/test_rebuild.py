"""A rebuild is claimed only where a voter, on another machine and day, gets the same bytes."""

import zipfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.release import MACHINE, edit, git, one, release
from support.release.adopter import make_adopter
from tenure_release.build import Engine, build_wheels, can_rebuild, make_sdist, rebuild_differences
from tenure_release.build import rebuild as rebuilding
from tenure_release.errors import CheckFailed
from tenure_release.evidence.results import PREBUILT, BuildEvidence, load_evidence, save_evidence
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest


def trial(root, tmp_path):
    """Build the demo's main variant, and return how a rebuild differs."""
    project, sdist = load_project(root), make_sdist(root, tmp_path)
    wheels = build_wheels(project, [project.packaging.main], sdist, tmp_path, engine=Engine())
    (lines,) = rebuild_differences(project, sdist, wheels, tmp_path / "again", Engine()).values()
    return "\n".join(lines)


@pytest.mark.slow
def test_wheel_of_the_systems_compiler_is_built_on_the_host_and_never_claimed(tmp_path):
    root = make_adopter(tmp_path / "kiln")
    git(root, "commit", "-q", "--allow-empty", "-m", "A commit between two releases")
    run = release("build", "--engine=host", cwd=root, CFLAGS="-g").assert_ok()
    assert "the only error is the local version 1.3.dev1+g" in run.stderr
    wheel, sdist = one(root, "dist/acme_kiln-*-cp3*manylinux*.whl"), one(root, "dist/*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        (module,) = (archive.read(each) for each in archive.namelist() if each.endswith(".so"))
    assert b"/tenure-" in module  # the temporary folder, in its debug section
    assert not can_rebuild(load_project(root, sdist), load_evidence(wheel, BuildEvidence))


def test_only_a_wheel_of_the_pinned_compiler_can_be_claimed(built):
    evidence = load_evidence(one(built, "dist/tenure_demo-*.whl"), BuildEvidence)
    assert can_rebuild(load_project(built), evidence)
    assert not can_rebuild(load_project(built), replace(evidence, engine=PREBUILT))
    edit(built / "packaging/build.toml", 'CC = "python-zig cc', 'CC = "gcc')
    assert not can_rebuild(load_project(built), evidence)


@pytest.mark.parametrize(
    ("cmake", "expected"),
    [
        ('file(WRITE ${CMAKE_BINARY_DIR}/note "${CMAKE_SOURCE_DIR}")', "is not what its sdist"),
        ('file(WRITE ${CMAKE_BINARY_DIR}/note "$ENV{XDG_CACHE_HOME}")', "differs between machines"),
    ],
)
def test_path_of_this_machine_in_a_wheel_is_a_difference(demo, tmp_path, cmake, expected):
    with (demo / "CMakeLists.txt").open("a") as file:
        file.write(f"{cmake}\ninstall(FILES ${{CMAKE_BINARY_DIR}}/note DESTINATION demo)\n")
    found = trial(demo, tmp_path)
    assert expected in found
    assert "demo/note" in found


def test_rebuild_asks_for_the_recorded_tools_and_no_compiler_of_the_systems(
    demo, tmp_path, monkeypatch
):
    def builder_for(project, target, engine, tag, python):
        packaging = project.packaging
        asked.append((packaging.pins.read_text(), dict(packaging.environment).get("CXX")))
        return SimpleNamespace(versions={"ziglang": "1", "unpinned": "3"})

    def build_target(*arguments):
        raise CheckFailed("cannot compile")

    asked, wheel = [], tmp_path / f"tenure_demo-1.0-py3-none-manylinux_2_28_{MACHINE}.whl"
    wheel.touch()
    recorded = {"ziglang": "1", "unpinned": "2"}
    save_evidence(tmp_path, BuildEvidence(wheel.name, digest(wheel), "", "host", "", recorded))
    monkeypatch.setattr(rebuilding, "builder_for", builder_for)
    monkeypatch.setattr(rebuilding, "build_target", build_target)
    found = rebuild_differences(load_project(demo), tmp_path, [wheel], tmp_path, Engine())
    assert found == {wheel.name: [f"{wheel.name} does not rebuild:", "cannot compile"]}
    assert asked[-1] == ("ziglang==1\nunpinned==2", "false")
