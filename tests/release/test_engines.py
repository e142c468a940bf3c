"""The choice of engine. tests/wheels runs the real cibuildwheel."""

import pytest

from tenure_release.build import choose_engine
from tenure_release.errors import BadInput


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
    ("statuses", "program", "reason"),
    [
        ({}, None, "host, since podman is not installed; docker is not installed"),
        ({"docker": 1}, None, "docker does not work (no service)"),
        ({"docker": 0, "podman": 1}, "docker", "cibuildwheel on docker, since docker works"),
        ({"podman": 0}, "podman", "cibuildwheel on podman, since podman works"),
    ],
)
def test_default_is_cibuildwheel_where_an_engine_works(programs, capsys, statuses, program, reason):
    programs(**statuses)
    assert choose_engine(None).program == program
    assert reason in capsys.readouterr().err


def test_option_comes_before_the_variable(programs, monkeypatch):
    programs(docker=0)
    monkeypatch.setenv("TENURE_RELEASE_ENGINE", "Host")
    assert (choose_engine(None).program, choose_engine("auto").program) == (None, "docker")
    monkeypatch.setenv("TENURE_RELEASE_ENGINE", "hots")
    with pytest.raises(BadInput, match="TENURE_RELEASE_ENGINE cannot be 'hots'"):
        choose_engine(None)


def test_cibuildwheel_that_is_asked_for_is_never_replaced(programs):
    programs(docker=1)
    with pytest.raises(BadInput, match=r"needs Podman or Docker: .* docker does not work"):
        choose_engine("cibuildwheel")
