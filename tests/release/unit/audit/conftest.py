import functools
import itertools

import pytest

from support.release import wheels
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.settings.policy import Policy
from tenure_release.settings.project import Project, load_project


@pytest.fixture
def library(fresh_demo, tmp_path):
    project = load_project(fresh_demo)
    variables = toolchain_for(project.packaging, project.packaging.main).variables
    return functools.partial(wheels.compile_library, tmp_path, variables)


@pytest.fixture
def wheel(tmp_path):
    """Each in its own folder."""
    numbers = itertools.count()

    def pack(*arguments, **options):
        (folder := tmp_path / f"wheel {next(numbers)}").mkdir()
        return wheels.pack(folder, *arguments, **options)

    return pack


@pytest.fixture
def adopter(tmp_path):
    """A project that has no `packaging/`, whose wheels are the ones that `wheel` makes."""
    return Project(tmp_path, "thing", "1.0", Policy(), packaging=None)
