"""The choice of engine, and the pull of its image, on stubs of Podman and Docker."""

import os
import re

import psutil
import pytest

from support.release import MACHINE, edit, one, read_json, release
from support.release.engines import OTHER_PLATFORM, PLATFORM
from tenure_release.build import choose_engine, images
from tenure_release.build.container import ContainerBuilder
from tenure_release.errors import BadInput
from tenure_release.settings.project import load_project

PINNED = rf"quay\.io/pypa/manylinux_2_28_{MACHINE}@sha256:[0-9a-f]{{64}}"


@pytest.fixture
def project(fresh_demo):
    return load_project(fresh_demo)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Makes these the only programs, each with its exit status."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("TENURE_RELEASE_ENGINE")

    def install(**statuses):
        for name, status in statuses.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho no service >&2\nexit {status}\n")
            (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("statuses", "reason"),
    [
        ({}, "host, since podman is not installed; docker is not installed"),
        ({"docker": 1}, "docker does not work (no service)"),
    ],
)
def test_default_is_the_host_where_no_engine_works(programs, project, capsys, statuses, reason):
    programs(**statuses)
    assert choose_engine(None, project.packaging).program is None
    assert reason in capsys.readouterr().err


def test_first_build_pulls_nothing_and_says_what_would(containers, demo):
    containers.fail("pull fails")
    run = release("build", "cpu", cwd=demo).assert_ok()
    assert "is not in podman or docker; --engine cibuildwheel would pull it" in run.stderr
    assert read_json(one(demo, "dist/evidence/*.build.json"))["engine"] == "host"
    assert containers.calls("pull", "create") == []


def test_default_downloads_nothing_to_find_that_there_is_no_image(
    containers, project, tmp_path, monkeypatch
):
    monkeypatch.setenv("TENURE_RELEASE_CACHE", str(tmp_path / "cache"))
    assert choose_engine(None, project.packaging).program is None
    assert not (tmp_path / "cache").exists()

    containers.give_image(platform=OTHER_PLATFORM)  # of the kind, so its digest is looked up
    assert choose_engine(None, project.packaging).program is None
    assert one(tmp_path, "cache/**/*.whl").name.startswith("cibuildwheel-")
    assert not list(tmp_path.glob("cache/**/pyvenv.cfg"))


def test_default_is_the_host_if_the_images_digest_cannot_be_looked_up(
    containers, project, tmp_path, monkeypatch, capsys
):
    containers.give_image()
    monkeypatch.setenv("TENURE_RELEASE_CACHE", str(tmp_path / "cache"))
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": ""}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    assert choose_engine(None, project.packaging).program is None
    assert "cannot download the list of images" in capsys.readouterr().err


@pytest.mark.parametrize("option", [None, "cibuildwheel"])
@pytest.mark.parametrize("program", ["podman", "docker"])
def test_program_that_has_the_image_is_chosen(containers, project, option, program):
    containers.give_image(program)
    assert choose_engine(option, project.packaging).program == program
    assert re.fullmatch(PINNED, containers.calls("image")[-1][3])


def test_default_does_not_pull_an_image_that_has_since_gone(containers, project):
    containers.give_image()
    engine = choose_engine(None, project.packaging)
    (containers.state / "podman.image").write_text("")
    with pytest.raises(BadInput, match="podman does not have"):
        ContainerBuilder(project.packaging, project.packaging.main, engine)
    assert containers.calls("pull") == []


def test_option_comes_before_the_variable(containers, project, monkeypatch):
    containers.give_image("podman")
    monkeypatch.setenv("TENURE_RELEASE_ENGINE", "Docker")
    chosen = (choose_engine(option, project.packaging).program for option in (None, "auto", "host"))
    assert tuple(chosen) == ("docker", "podman", None)
    monkeypatch.setenv("TENURE_RELEASE_ENGINE", "hots")
    with pytest.raises(BadInput, match="TENURE_RELEASE_ENGINE cannot be 'hots'"):
        choose_engine(None)


def test_engine_that_is_asked_for_is_never_replaced(programs, project):
    programs(docker=1)
    with pytest.raises(BadInput, match=r"needs Podman or Docker: .* docker does not work"):
        choose_engine("cibuildwheel", project.packaging)
    programs(podman=0)
    with pytest.raises(BadInput, match="needs Docker: docker does not work"):
        choose_engine("docker")


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ((), {}, f"quay.io/pypa/manylinux_2_34_{MACHINE}@sha256:"),
        ((), {"TENURE_RELEASE_IMAGE": "example.org/variable"}, "example.org/variable"),
        (("--image", "option:1"), {"TENURE_RELEASE_IMAGE": "example.org/variable"}, "option:1"),
    ],
)
def test_image_is_the_options_the_variables_or_the_projects(
    containers, demo, options, variables, expected
):
    edit(demo / "packaging/build.toml", "companions =", 'image = "manylinux_2_34"\ncompanions =')
    containers.fail("pull fails")
    release("build", "cpu", "--engine=docker", *options, cwd=demo, **variables).assert_refused(2)
    (pull,) = containers.calls("pull")
    assert (pull[0], pull[-1].startswith(expected)) == ("docker", True)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ("--all-tags", "is not the name of an image"),
        ("two words", "is not the name of an image"),
        ("manylinux_2_29", "Did you mean 'manylinux_2_28'?"),
    ],
)
def test_misspelt_image_is_refused_before_any_pull(containers, demo, image, cause):
    run = release("build", "cpu", "--engine=podman", f"--image={image}", cwd=demo)
    run.assert_refused(2, cause)
    assert containers.calls("pull", "create") == []


@pytest.mark.parametrize("program", ["podman", "docker"])
def test_variants_share_one_pull_whose_progress_is_shown(containers, demo, program):
    run = release("build", "cpu", "gpu", "--engine", program, cwd=demo)
    assert run.stderr.count("pull      Copying blob 1 of 2\n") == 1
    (pull,) = containers.calls("pull")
    assert pull[:-1] == [program, "pull", "--platform", PLATFORM]
    assert re.fullmatch(PINNED, pull[-1])
    assert pull[-1] in containers.calls("create")[0]


def test_failed_pull_is_no_finding(containers, demo):
    containers.fail("pull fails")
    run = release("build", "cpu", "--engine=cibuildwheel", cwd=demo)
    run.assert_refused(2, "cannot pull quay.io/", "| Error: the registry does not", "--engine host")


def test_pull_that_hangs_is_ended_at_its_deadline(containers, demo):
    containers.fail("pull hangs")
    run = release("build", "cpu", "--engine=cibuildwheel", "--pull-timeout=4s", cwd=demo)
    run.assert_refused(2, "pull      Copying blob", "timed out after 4 s", "--pull-timeout")
    assert not psutil.pid_exists(int((containers.state / "pid").read_text()))


def test_silent_pull_still_shows_progress(containers, monkeypatch, capsys):
    containers.fail("pull hangs")
    monkeypatch.setattr(images, "_QUIET_SECONDS", 0)
    with pytest.raises(BadInput, match="timed out"):
        images.Image("example.org/image", PLATFORM).require_in("podman", 1)
    assert "still pulling, after" in capsys.readouterr().err


def test_container_that_cannot_be_created_is_no_finding(containers, demo):
    containers.give_image()
    run = release("build", "cpu", "--no-cache", cwd=demo)
    run.assert_refused(2, "the container failed, on podman", "--engine host")
    (create,) = containers.calls("create")
    assert {"--network=none", "--pull=never"} <= set(create)
    assert not [each for each in create if each.startswith("--volume")]
