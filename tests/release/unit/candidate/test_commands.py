"""The call's commands work when they are pasted into this system's shell."""

import dataclasses
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.release.calls import (
    SHELL,
    WINDOWS,
    BucketHost,
    PlainHost,
    SubversionHost,
    hosting,
    manifest_of,
    paste,
    wheel,
)
from tenure_release.candidate.commands import Commands
from tenure_release.candidate.manifest import Manifest
from tenure_release.evidence.records import read_record
from tenure_release.settings.policy import Policy

V1 = Path(__file__).parents[1] / "released/v1"
MATCH = "True" if WINDOWS else ": OK"
AWKWARD = "it's\u2019$(mkdir,ran);`mkdir,ran`&{a,b}[1]!~"  # a folder's name, in every URL


def check_by_hand(tmp_path, change=None):
    site = shutil.copytree(V1, tmp_path / "site" / AWKWARD)
    manifest = read_record(site / "1.0-rc1/manifest.json", Manifest)
    if change:
        with (site / "1.0-rc1" / change).open("ab") as file:
            file.write(b" ")
    with hosting(site.parent) as url:
        manifest = dataclasses.replace(manifest, base_url=f"{url}{AWKWARD}/1.0-rc1/")
        policy = Policy(keys_url=f"{url}{AWKWARD}/project/release/KEYS")
        commands = Commands(V1 / "1.0-rc1", manifest, policy, SHELL)
        printed = paste([*commands.get_keys(), *commands.check_by_hand()], tmp_path)
    return printed.count("Good signature"), printed.count(MATCH)


@pytest.mark.parametrize(
    ("change", "good"), [(None, 2), ("manifest.json", 1), ("tenure_demo-1.0.tar.gz", 1)]
)
def test_checks_by_hand_pass_only_the_signed_bytes(tmp_path, change, good):
    assert check_by_hand(tmp_path, change) == (good, good)


def test_checks_by_hand_need_no_sha256sum(tmp_path, monkeypatch):
    for name in ("sha256sum", "sha512sum"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 127\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert check_by_hand(tmp_path) == (2, 2)


@pytest.fixture
def voter(tmp_path):
    """Installs by the call's commands, and returns the folder that each module came from.

    The voter's usual index and find-links offer the same names and versions as the candidate.
    """
    for name in ("thing", "friend", "other"):
        wheel(tmp_path / "index", name)
    wheel(tmp_path / "index", python=f"py3{sys.version_info.minor}-none")  # which pip prefers
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1"}
    settings["PIP_FIND_LINKS"] = (tmp_path / "index").as_uri()

    def install(url, *wheels):
        manifest = manifest_of(tmp_path / "rc", url, *wheels)
        lines = Commands(tmp_path / "rc", manifest, Policy(), SHELL).install_each_variant()
        printed = paste(lines, tmp_path, **settings)
        assert "Looking in links" in printed
        assert "tar.gz" not in printed
        (packages,) = {each.resolve() for each in tmp_path.glob("try-thing/**/site-packages")}
        return {each.stem: each.read_text().split("'")[1] for each in packages.glob("*.py")}

    return install


@pytest.mark.slow
@pytest.mark.parametrize("host", [PlainHost, BucketHost, SubversionHost, None])
def test_pip_finds_the_wheel_on_any_host(tmp_path, voter, host):
    wheels = [wheel(tmp_path / "rc"), wheel(tmp_path / "rc", tag="manylinux_2_28_s390x")]
    with hosting(tmp_path, host or PlainHost) as url:
        assert voter(f"{url if host else tmp_path.as_uri() + '/'}rc/", *wheels) == {"thing": "rc"}


@pytest.mark.slow
def test_index_supplies_only_what_the_candidate_lacks(tmp_path, voter):
    thing = wheel(tmp_path / "rc", "thing", "any", "friend")
    friend = wheel(tmp_path / "rc", "friend", "any", "other", kind="companion")
    with hosting(tmp_path) as url:
        installed = voter(f"{url}rc/", thing, friend)
    assert installed == {"thing": "rc", "friend": "rc", "other": "index"}


@pytest.mark.slow
def test_nothing_is_installed_or_built_where_no_wheel_fits(tmp_path, voter):
    with hosting(tmp_path) as url:
        foreign = wheel(tmp_path / "rc", "thing", "any", "other", python="py2-none")
        assert voter(f"{url}rc/", foreign) == {}
