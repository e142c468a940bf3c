"""Projects with packaging/: Tenure itself, and the demo."""

import os
import re
import signal
import subprocess
import time

import pytest

from support.release import COMMAND, commit, copy_checkout, copy_demo, edit, one, release
from support.release.image import require_image
from tenure_release.archives.differences import differences
from tenure_release.evidence.results import BuildEvidence, load_evidence
from tenure_release.settings.project import load_project


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).split()


@pytest.fixture
def demo(tmp_path):
    """It uses the image's GCC, since zig is slow to install and to start in a new container."""
    root = copy_demo(tmp_path / "demo")
    edit(root / "packaging/build.toml", ', "ziglang"]', "]")
    edit(root / "packaging/build.toml", 'CC = "python-zig', 'CC = "gcc" # "')
    with (root / "CMakeLists.txt").open("a") as cmake:  # conda-forge's GCC adds a search path
        remove = "patchelf --remove-rpath libanswer.so"
        cmake.write(f"add_custom_command(TARGET answer POST_BUILD COMMAND {remove})\n")
    edit(root / "answer.c", "long answer", f"/* {os.urandom(8).hex()} */ long answer")  # uncached
    commit(root)
    return root


@pytest.fixture
def broken_image(image):
    """An image of its own id, in which cibuildwheel finds no Python."""
    (container,) = docker("create", "--pull=never", image, "rm", "/opt/python/cp39-cp39")
    docker("start", "--attach", container)
    (broken,) = docker("commit", container)
    docker("rm", container)
    yield broken
    docker("rmi", broken)


def test_every_variant_has_the_bytes_that_the_host_builds(image, in_docker, tmp_path):
    root = copy_checkout(tmp_path / "tenure")
    commit(root)
    variants = [each.name for each in load_project(root).variants]
    host, container = tmp_path / "host", tmp_path / "container"
    release("build", *variants, "--engine=host", "--dist", host, cwd=root).assert_ok()
    options = (*in_docker, "--no-cache", "--dist", container)
    release("build", *variants, *options, cwd=root).assert_ok()

    wheels = list(container.glob("*.whl"))
    assert len(wheels) == len(variants) >= 4
    for wheel in wheels:
        assert differences(host / wheel.name, wheel) == []
        evidence = load_evidence(wheel, BuildEvidence)
        assert (evidence.engine, evidence.image) == ("cibuildwheel", image)


@pytest.mark.thorough
def test_free_threaded_wheel_for_arm_has_the_bytes_that_the_host_builds(tmp_path):
    root = copy_checkout(tmp_path / "tenure")
    commit(root)
    build = ("build", "cpu", "--platform=aarch64", "--abi=cp314t", "--dist")
    release(*build, tmp_path / "host", "--engine=host", cwd=root).assert_ok()
    options = ("--engine=docker", f"--image={require_image('3.14t')}", "--pull-timeout=0")
    release(*build, tmp_path / "container", *options, "--no-cache", cwd=root).assert_ok()
    release("diff", tmp_path / "host", tmp_path / "container").assert_ok()
    evidence = load_evidence(one(tmp_path, "container/*.whl"), BuildEvidence)
    assert re.fullmatch(r"3\.14\.\d+", evidence.python)


def test_cache_tells_two_images_of_one_name_apart(image, broken_image, demo):
    name = f"localhost/tenure-test-name:{os.urandom(6).hex()}"

    def build(behind):
        docker("tag", behind, name)
        return release("build", "cpu", "--engine=auto", f"--image={name}", cwd=demo)

    try:
        assert "cibuildwheel on docker, which has the image" in build(image).assert_ok().stderr
        assert "from the cache" in build(image).assert_ok().stderr
        build(broken_image).assert_refused(2, "the container failed, on docker")
    finally:
        docker("tag", image, name)
        docker("rmi", name)


def test_compile_error_in_the_container_is_a_finding(in_docker, demo):
    edit(demo / "answer.c", "return 2", "return two")
    run = release("build", "cpu", *in_docker, cwd=demo)
    run.assert_refused(1, "with cibuildwheel", "undeclared")


@pytest.mark.parametrize(("victim", "status"), [("command", 130), ("container", 2)])
def test_stopped_build_is_no_finding_and_leaves_no_container(
    in_docker, demo, tmp_path, victim, status
):
    (scratch := tmp_path / "scratch").mkdir()
    command = [*COMMAND, "build", "cpu", *in_docker]
    with subprocess.Popen(command, cwd=demo, env=os.environ | {"TMPDIR": str(scratch)}) as build:
        running = []
        while not running:
            assert build.poll() is None
            time.sleep(0.2)
            for file in scratch.glob("*/container.id"):
                running = file.read_text() and docker("ps", "-q", f"--filter=id={file.read_text()}")
        if victim == "command":
            build.send_signal(signal.SIGTERM)
        else:
            docker("kill", *running)
    assert (build.returncode, docker("ps", "-aq", f"--filter=id={running[0]}")) == (status, [])
