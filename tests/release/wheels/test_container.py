"""The real cibuildwheel, on the stand-in for Podman and the demo project."""

import os

import pytest

from support.release import commit, copy_demo, edit, one, release
from tenure_release.archives.differences import differences


@pytest.fixture
def demo(tmp_path):
    root = copy_demo(tmp_path / "demo")
    edit(root / "answer.c", "long answer", f"/* {os.urandom(8).hex()} */ long answer")  # uncached
    commit(root)
    return root


def test_system_that_is_not_debian_builds_the_same_bytes(containers, demo):
    containers.give_image()
    for engine in "host", "cibuildwheel":
        release("build", "cpu", "--engine", engine, "--dist", engine, cwd=demo).assert_ok()
    assert differences(one(demo, "host/*.whl"), one(demo, "cibuildwheel/*.whl")) == []


def test_cache_tells_two_images_of_one_name_apart(containers, demo):
    def is_cached(identifier):
        containers.give_image(identifier=identifier)
        run = release("build", "cpu", "--image=local:latest", cwd=demo).assert_ok()
        return "from the cache" in run.stderr

    assert [is_cached(f"sha256:{each}") for each in (1, 1, 2)] == [False, True, False]


def test_compile_error_in_the_container_is_a_finding(containers, demo):
    containers.give_image()
    edit(demo / "answer.c", "return 2", "return two")
    release("build", "cpu", cwd=demo).assert_refused(1, "with cibuildwheel", "identifier 'two'")


def test_image_without_this_python_is_no_finding(containers, demo):
    containers.give_image()
    containers.fail("no python")
    release("build", "cpu", cwd=demo).assert_refused(2, "the container failed", "doesn't exist")
