"""File-backed memory: workspaces in files, and budgets that spill."""

from pathlib import Path

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, address, disk_use, ledger, open_files, run_python


def test_locate_gives_the_file_and_offset_that_hold_the_bytes(in_a_file, tmp_path):
    with in_a_file(tmp_path):
        arrays = [np.arange(size, dtype="u4") for size in (10, 10_000, 1_000_000)]
    (file,) = open_files(tmp_path)
    for view in *arrays, arrays[2][777:]:
        where = tn.locate(view)
        assert (where.place, Path(where.path).parent) == ("file", tmp_path)
        assert np.array_equal(np.fromfile(file, "u4", view.size, offset=where.offset), view)


def test_file_memory_is_counted_separately_and_released_with_its_last_array(in_a_file, tmp_path):
    host, (live, blocks) = ledger(), ledger("file")
    with tn.budget(0) as outer, in_a_file(tmp_path):
        array = np.empty(MiB, "u1")
    assert (outer.peak, ledger(), ledger("file")) == (0, host, (live + MiB, blocks + 1))
    assert not list(tmp_path.iterdir())
    assert disk_use(tmp_path) >= MiB
    del array
    assert (ledger("file"), open_files(tmp_path)) == ((live, blocks), [])


@pytest.mark.parametrize("size", [0, 64 * MiB])
def test_small_survivor_does_not_hold_the_disk(size, in_a_file, tmp_path):
    with in_a_file(tmp_path):
        large, small = np.empty(size, "u1"), np.arange(10)
    del large
    tn.trim()
    assert disk_use(tmp_path) < 64 * 1024
    assert small.sum() == 45


def test_zeros_are_zeros_in_a_recycled_file(in_a_file, tmp_path):
    with in_a_file(tmp_path):
        for size in 100, 100, 5 * MiB, 5 * MiB:
            np.full(size, 255, "u1")
            assert not np.zeros(size, "u1").any()
            tn.trim()


def test_only_what_does_not_fit_is_spilled(tmp_path):
    with tn.budget(1000, spill=tmp_path) as budget:
        arrays = [np.empty(size, "u1") for size in (600, 600, 400, 1)]
        assert [tn.locate(array).place for array in arrays] == ["cpu", "file", "cpu", "file"]
        arrays.clear()
        assert tn.locate(np.empty(600, "u1")).place == "cpu"
    assert budget.peak == 1000


def test_innermost_exceeded_budget_decides(tmp_path):
    with tn.budget(100, spill=tmp_path), tn.budget(1000):
        assert tn.locate(tn.empty(500, "u1")).place == "file"
        with pytest.raises(tn.OutOfMemory, match="budget of 1000 B"):
            tn.empty(2000, "u1")
    with tn.budget(100), tn.budget(1000, spill=tmp_path):
        assert tn.locate(tn.empty(2000, "u1")).place == "file"
        with pytest.raises(tn.OutOfMemory, match="budget of 100 B"):
            tn.empty(500, "u1")


def test_array_that_outgrows_its_budget_moves_to_the_file(tmp_path):
    with tn.budget("64KiB", spill=tmp_path) as budget:
        array = np.fromiter((n for n in range(100_000)), "i8")
    assert (tn.locate(array).place, array.sum()) == ("file", 4_999_950_000)
    assert 0 < budget.peak <= 64 * 1024


@pytest.mark.slow
def test_what_the_system_refuses_is_spilled(tmp_path):
    output = run_python(f"""
        import psutil, resource
        limit = psutil.Process().memory_info().data + 50 * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        with tn.budget("1GiB", spill={str(tmp_path)!r}):
            array = np.ones(100 * 2**20, "u1")
        print(tn.locate(array).place, array.all())
    """)
    assert output == "file True\n"


def test_named_file_stays_with_what_was_written(tmp_path):
    path = tmp_path / "my data é.bin"
    workspace = tn.Workspace("1MiB", path=path)
    with workspace:
        where = tn.locate(tn.array(np.arange(1000)))
        assert (where.path, where.workspace) == (str(path), workspace)
    workspace.close()
    tn.trim()
    assert path.stat().st_size >= MiB
    assert np.array_equal(np.fromfile(path, int, 1000, offset=where.offset), np.arange(1000))


@pytest.mark.parametrize("link", [False, True])
def test_existing_file_is_never_overwritten(link, tmp_path):
    mine, path = tmp_path / "mine", tmp_path / "path"
    mine.write_text("precious")
    path.symlink_to(mine)
    with pytest.raises(FileExistsError, match=str(tmp_path)):
        tn.Workspace("1MiB", path=path if link else mine)
    assert mine.read_text() == "precious"


def test_relative_folder_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = tn.Workspace(dir=".")
    monkeypatch.chdir("/")
    with workspace:
        assert Path(tn.locate(np.empty(5)).path).parent == tmp_path


@pytest.mark.parametrize(
    ("folder", "error"),
    [("missing", FileNotFoundError), ("file", NotADirectoryError), ("/proc", OSError)],
)
def test_unusable_folder_is_named_at_once(folder, error, in_a_file, tmp_path):
    (tmp_path / "file").touch()
    before = ledger(), ledger("file")
    with pytest.raises(error, match="cannot make a scratch file") as caught:
        in_a_file(tmp_path / folder)
    assert isinstance(caught.value, tn.TenureError)
    assert caught.value.filename == str(tmp_path / folder)
    assert (ledger(), ledger("file")) == before


def test_arrays_do_not_move_when_their_file_grows(tmp_path):
    with tn.Workspace(dir=tmp_path):
        first = np.arange(1000)
        start, where = address(first), tn.locate(first)
        larger = [np.ones(size * MiB, "u1") for size in (1, 8, 32)]
    assert (address(first), tn.locate(first).offset, first.sum()) == (start, where.offset, 499_500)
    assert all(array.all() for array in larger)


def test_gpu_memory_cannot_be_a_file(gpu, tmp_path):
    with pytest.raises(ValueError, match=f"not one on {gpu}"):
        tn.Workspace(device=gpu, dir=tmp_path)
    with pytest.raises(ValueError, match='can spill only to "pinned"'):
        tn.budget(1, device=gpu, spill=tmp_path)
