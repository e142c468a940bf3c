import os
import shutil

import pytest

from support.release import git
from support.release.demo import manager  # noqa: F401
from support.release.guide import Guide, svn_repository
from support.release.indexes import CREDENTIALS
from support.release.real_projects import PROJECTS, download, make_repository


@pytest.fixture(params=PROJECTS, ids=lambda project: project.name)
def project(request):
    return request.param


@pytest.fixture
def published(request, project):
    """The project's real files, which pytest's cache keeps for the next run."""
    return download(project, request.config.cache.mkdir("published"))


@pytest.fixture
def root(tmp_path, project, published):
    """The maintainer's checkout, with the files from CI in wheelhouse/."""
    root = make_repository(published, tmp_path / project.name)
    shutil.copytree(published, root / "wheelhouse")
    return root


@pytest.fixture
def guide(tmp_path, project, root, manager):  # noqa: F811
    git(tmp_path, "clone", "--quiet", "--bare", root, "public.git")
    identity = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", "Test manager"), ("EMAIL", "manager@example.org"))
    }
    return Guide(
        project=project.name,
        version=project.version,
        key="manager@example.org",
        repository=tmp_path / "public.git",
        svn=svn_repository(tmp_path / "svn"),
        GNUPGHOME=manager[0].home,
        GIT_CONFIG_GLOBAL=os.devnull,
        **identity,
        **CREDENTIALS,
    )
