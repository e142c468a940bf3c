"""A project's own settings choose the images, and only an engine that is named may pull them.

The real cibuildwheel reads the settings. Podman and Docker are stubs, so every build ends when its
first container cannot be created.
"""

import os

import pytest

from support.release import MACHINE
from support.release.adopter import write_files
from tenure_release.build import choose_engine
from tenure_release.build.container import OwnSettingsBuilder
from tenure_release.errors import BadInput
from tenure_release.settings.project import load_project

pytestmark = pytest.mark.slow

PYPROJECT = '[project]\nname = "kiln"\nversion = "1"\n'
SETTINGS = f"""
[tool.cibuildwheel]
build = "cp31[12]-*"
archs = "{MACHINE}"

[[tool.cibuildwheel.overrides]]
select = "cp312-manylinux*"
manylinux-{MACHINE}-image = "example.org/own:1"
"""
IMAGES = (
    f"manylinux_2_28_{MACHINE}@sha256:",
    "example.org/own:1",
    f"musllinux_1_2_{MACHINE}@sha256:",
)


@pytest.fixture
def refusal(containers, tmp_path, monkeypatch):
    """Builds, and returns the error with its tip."""
    for name in [each for each in os.environ if each.startswith("CIBW_")]:
        monkeypatch.delenv(name)

    def build(option=None, settings=SETTINGS, image=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        # As with most backends, the settings' file is in the checkout and not in the sdist.
        files = {"pyproject.toml": PYPROJECT}
        checkout = write_files(tmp_path / "checkout", files | {"cibuildwheel.toml": settings})
        builder = OwnSettingsBuilder(load_project(checkout), choose_engine(option, image=image))
        with pytest.raises(BadInput) as caught:
            builder.build(write_files(tmp_path / "sdist", files), tmp_path)
        return f"{caught.value}\n{caught.value.tip}"

    return build


def test_default_names_every_missing_image_and_pulls_none(containers, refusal):
    error = refusal()
    for text in "docker lacks these images", *IMAGES, "--engine cibuildwheel", "--engine host":
        assert text in error
    assert containers.calls("pull", "run", "create") == []


def test_named_engine_pulls_and_cibuildwheel_never_does(containers, refusal):
    own = "docker; create_args: --pull=always '--label=two words'"
    error = refusal("podman", image="example.org/option", CIBW_CONTAINER_ENGINE=own)
    assert "the container failed, on podman" in error
    ((*pull, image),), (create,) = containers.calls("pull"), containers.calls("create")
    assert (pull[0], image, image in create) == ("podman", "example.org/option", True)
    assert "--label=two words" in create
    assert [each for each in create if each.startswith("--pull")][-1] == "--pull=never"


def test_image_that_this_machine_cannot_run_stops_the_build_before_it_starts(containers, refusal):
    containers.give_image("docker", "linux/386")
    containers.fail("run fails")
    assert "CIBW_ARCHS=native" in refusal(CIBW_ARCHS="i686")
    (run,) = containers.calls("pull", "run", "create")
    assert "--pull=never" in run


def test_machine_without_an_engine_is_told_its_choices(refusal, tmp_path):
    error = refusal(PATH=str(tmp_path))
    assert "in a container, and docker is not installed" in error
    assert "--engine host" in error


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('before-biuld = ""', "Perhaps you meant 'before-build'?"),
        ('build = "cp27-*"', "select no wheel to build"),
        (f'manylinux-{MACHINE}-image = "--all-tags"', "is not the name of an image"),
    ],
)
def test_wrong_setting_is_named_before_any_pull(containers, refusal, settings, cause):
    assert cause in refusal("docker", f"[tool.cibuildwheel]\n{settings}")
    assert containers.calls("pull") == []
