"""Memory spills to a folder on a disk, unless the user names another."""

from pathlib import Path

import pytest

from _tenure_run import spill_folder

IN_RAM = "/dev/shm"


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A folder that counts as one on a disk, even where the tests' own folder is a tmpfs."""
    others = [each for each in spill_folder.mounts() if each.device != tmp_path.stat().st_dev]
    monkeypatch.setattr(spill_folder, "mounts", lambda: others)
    return str(tmp_path.resolve())


def test_default_is_the_first_usable_folder_that_is_not_in_ram(disk, monkeypatch):
    (later := Path(disk, "later")).mkdir()
    candidates = ["", IN_RAM, f"{disk}/absent", "/proc", __file__, disk, str(later)]
    monkeypatch.setattr(spill_folder, "_candidates", lambda: candidates)
    monkeypatch.setattr(spill_folder, "AMPLE_SPACE", 1)
    assert (spill_folder.choose(None), [*Path(disk).iterdir()]) == ((disk, None), [later])


def test_without_a_disk_there_is_no_folder_and_a_warning(monkeypatch):
    monkeypatch.setattr(spill_folder, "_candidates", lambda: [IN_RAM])
    folder, warning = spill_folder.choose(None)
    assert (folder, "Name a folder with --spill" in warning) == ("", True)


def test_requested_tmpfs_is_used_with_a_warning():
    folder, warning = spill_folder.choose(IN_RAM)
    assert (folder, "is on a tmpfs" in warning) == (str(Path(IN_RAM).resolve()), True)


def test_requested_folder_becomes_absolute_since_the_program_may_leave_it(disk, monkeypatch):
    monkeypatch.chdir(disk)
    assert spill_folder.choose(".") == (disk, None)


@pytest.mark.parametrize(("path", "cause"), [("absent", "No such file"), (__file__, "Not a dir")])
def test_requested_folder_that_cannot_be_used_is_an_error(path, cause):
    with pytest.raises(OSError, match=f"cannot spill to .*{Path(path).name}: {cause}"):
        spill_folder.choose(path)
