"""Clones hold the commit's files, its submodules and its tags, and need no network."""

import shutil

import pytest

from support.release import commit, git
from support.release.adopter import write_files
from tenure_release.errors import BadInput
from tenure_release.system.git import clone_commit, clone_working_tree, read_checkout, tags


def repository(root, files, submodule=None):
    commit(write_files(root, files))
    if submodule:
        add = ("-c", "protocol.file.allow=always", "submodule")
        git(root, *add, "add", "-q", str(submodule), f"vendor/{submodule.name}")
        git(root, *add, "update", "-q", "--init", "--recursive")
        commit(root)
    return root


def files_in(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    named = {path.relative_to(root).as_posix(): path for path in paths}
    return {name: path.read_text() for name, path in named.items() if ".git" not in name}


@pytest.fixture
def root(tmp_path):
    """Its submodule has a submodule, and neither can be fetched from where it came from."""
    inner = repository(tmp_path / "remote/inner", {"c": "inner"})
    outer = repository(tmp_path / "remote/a library", {"b": "outer"}, inner)
    root = repository(tmp_path / "root", {"a": "top", ".gitignore": "*.o\n"}, outer)
    shutil.rmtree(tmp_path / "remote")
    return root


COMMITTED = {"a": "top", "vendor/a library/b": "outer", "vendor/a library/vendor/inner/c": "inner"}


def test_clone_of_a_commit_has_the_submodules_that_it_records(root, tmp_path):
    head = read_checkout(root).commit
    commit(write_files(root / "vendor/a library", {"b": "later"}))
    clone = clone_commit(root, head, tmp_path / "clone")
    assert (files_in(clone), read_checkout(clone).changes) == (COMMITTED, ())
    assert "vendor/a library/vendor/inner/c" in git(clone, "ls-files", "--recurse-submodules")


def test_submodule_that_is_not_checked_out_is_named_unless_git_would_skip_it(root, tmp_path):
    git(root, "submodule", "deinit", "-q", "--all", "--force")
    with pytest.raises(BadInput, match="vendor/a library is not checked out"):
        clone_commit(root, "HEAD", tmp_path / "first")
    git(root, "config", "--file=.gitmodules", "submodule.vendor/a library.update", "none")
    commit(root)
    assert files_in(clone_commit(root, "HEAD", tmp_path / "second")) == {"a": "top"}


def test_clone_of_the_working_tree_has_every_change_but_no_ignored_file(root, tmp_path):
    (root / "a").unlink()
    changes = {"a/now a folder": "1", "staged[1]": "2", "vendor/a library/b": "edited"}
    write_files(root, changes | {"ignored.o": ""})
    git(root, "--literal-pathspecs", "add", "staged[1]")
    clone = clone_working_tree(root, tmp_path / "clone")
    assert files_in(clone) == {"vendor/a library/vendor/inner/c": "inner"} | changes
    assert "staged[1]" in git(clone, "ls-files")


def test_clone_has_the_projects_tags_but_not_those_of_candidates(tmp_path):
    root = repository(tmp_path / "root", {"a": ""})
    git(root, "tag", "v1.2")
    git(root, "tag", "-am", "The project's own", "v1.1-rc1")
    git(root, "tag", "-am", "kiln 1.2 rc1\n\nManifest SHA-256: 00", "v1.2-rc1")
    assert tags(clone_commit(root, "HEAD", tmp_path / "clone")) == ["v1.1-rc1", "v1.2"]
    assert "v1.2-rc1" in tags(root)
