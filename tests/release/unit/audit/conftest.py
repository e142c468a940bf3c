import functools
import itertools

import pytest

from support.release import wheels
from tenure_release.audit import inputs
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.settings.project import load_project
from tenure_release.system.process import Result


@pytest.fixture(autouse=True)
def _no_twine(monkeypatch):
    """It takes a second for each wheel. Tests that run the command itself still have it."""
    monkeypatch.setattr(inputs, "_run_twine", lambda path: Result(0, "", ""))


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
