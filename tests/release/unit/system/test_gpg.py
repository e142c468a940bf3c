import os
import shutil
from pathlib import Path

import pytest

from tenure_release.errors import MachineFault
from tenure_release.system.gpg import private_keyring

RELEASED = Path(__file__).parents[1] / "released/v1"


def test_crash_of_gpg_is_no_verdict_on_a_signature(tmp_path, monkeypatch):
    (tmp_path / "gpg").write_text("#!/bin/sh\nkill -SEGV $$\n")
    (tmp_path / "gpg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with private_keyring() as keyring, pytest.raises(MachineFault, match="gpg crashed"):
        keyring.signer(RELEASED / "1.0-rc1/manifest.json")


def test_relative_path_means_the_same_to_gpg(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "1.0-rc1", tmp_path / "-rc"))
    with private_keyring() as keyring:
        keyring.import_keys(RELEASED / "project/release/KEYS")
        assert keyring.signer(Path("manifest.json")) in keyring.usable_keys()
