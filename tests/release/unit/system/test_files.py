import os
import sys

import pytest

from tenure_release.system.files import atomic_path, cache_folder


def test_interrupted_write_keeps_the_old_file(tmp_path):
    def write_half(path):
        with atomic_path(path) as partial:
            partial.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "a.whl").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half(tmp_path / "a.whl")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own cache folders")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "/home/a/.cache/tenure-release/v1"),
        ({"XDG_CACHE_HOME": ""}, "/home/a/.cache/tenure-release/v1"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/tenure-release/v1"),
        ({"XDG_CACHE_HOME": "/xdg", "TENURE_RELEASE_CACHE": "~/own"}, "/home/a/own/v1"),
    ],
)
def test_cache_folder_follows_the_environment(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/a"} | variables)
    assert str(cache_folder()) == expected
