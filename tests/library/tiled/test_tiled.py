import _thread
import errno
import functools
import itertools
import os
import random
import time

import numpy as np
import pytest

import tenure as tn
from support.library import interrupted, ledger
from support.tiles import (
    cholesky_job,
    definite,
    held_files,
    product_job,
    run_as_planned,
    sample,
    saved,
)
from tenure._util.new_files import NewFile
from tenure.tiled import Job, Task, _plan
from tenure.tiled._execution import transfer_queue
from tenure.tiled._matrices import npy

FORMS = {
    "c": lambda m: m,
    "fortran": np.asfortranarray,
    "swapped": lambda m: m.astype(m.dtype.newbyteorder()),
}


@pytest.fixture(params=["prefetching", "synchronous"], autouse=True)
def _transfers(request, monkeypatch):
    if request.param == "prefetching":  # normally only large tiles are prefetched
        monkeypatch.setattr(_plan, "_MIN_PREFETCH_BYTES", 0)


@pytest.fixture
def device(place):
    """Tasks cannot run on the place "pinned", so use the host instead."""
    return "cpu" if place == "pinned" else place


def assert_close(found, expected):
    tolerance = 1e-4 if expected.dtype.char in "fF" else 1e-12
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("dtype", "form"), [*zip("fdFDd", [*FORMS, *FORMS], strict=False)])
@pytest.mark.parametrize("max_tiles", [3, 12])
def test_ragged_matrices_of_any_type_and_order(max_tiles, dtype, form, device, tmp_path):
    a, b, c = sample((23, 17), dtype), sample((17, 21), dtype), definite(26, dtype)
    job = product_job(tmp_path, FORMS[form](a), FORMS[form](b), 5)
    run_as_planned(job, device, max_tiles=max_tiles)
    assert_close(np.load(tmp_path / "out.npy"), a @ b)

    (tmp_path / "out.npy").unlink()
    lower = FORMS[form](np.tril(c) + np.triu(c * np.nan, 1))
    run_as_planned(cholesky_job(tmp_path, lower, 5), device, max_tiles=max_tiles)
    assert_close(np.load(tmp_path / "out.npy"), np.linalg.cholesky(c))


def test_arrays_of_any_layout_and_type(device):
    a, b = sample((9, 8), "l")[::-1], tn.array(sample((8, 7), "f"))
    out = np.full((7, 9), np.nan).T
    job = tn.tiled.matmul(*map(tn.tiled.wrap, [a, b, out], [(4, 3), (3, 2), (4, 2)]))
    run_as_planned(job, device, budget=700 + 2**14 * (device != "cpu"))
    assert_close(out, a @ b.numpy())
    out = np.full((7, 7), np.nan)
    tn.tiled.cholesky(*map(tn.tiled.wrap, [definite(7), out], [3, 3])).plan(2**20).run()
    assert_close(out, np.linalg.cholesky(definite(7)))


@pytest.mark.parametrize("sides", [(0, 3, 4), (3, 0, 4), (1, 1, 1)])
def test_empty_and_tiny_products(sides, device, tmp_path):
    a, b, out = sample(sides[:2]), sample(sides[1:]), np.full(sides[::2], np.nan)
    product_job(tmp_path, a, b, 2).plan("1MiB", device=device).run()
    tn.tiled.matmul(*map(tn.tiled.wrap, [a, b, out])).plan("1MiB", device=device).run()
    assert_close(np.load(tmp_path / "out.npy"), a @ b)
    assert_close(out, a @ b)


def test_product_of_no_terms_keeps_to_its_peak():
    a, b, out = np.ones((2, 0)), np.ones((0, 2)), np.ones((2, 2))
    plan = tn.tiled.matmul(*map(tn.tiled.wrap, [a, b, out])).plan(max_tiles=1)
    with tn.budget("1MiB") as budget:
        plan.run()
    assert (budget.peak, out.any()) == (plan.peak, False)


def test_result_is_bitwise_the_same_for_any_capacity():
    a, outs = tn.tiled.wrap(definite(30), 4), np.empty((2, 2, 30, 30))
    for (product, factor), max_tiles in zip(outs, [3, 20], strict=True):
        tn.tiled.matmul(a, a, tn.tiled.wrap(product, 4)).plan(max_tiles=max_tiles).run()
        tn.tiled.cholesky(a, tn.tiled.wrap(factor, 4)).plan(max_tiles=max_tiles).run()
    assert outs[0].tobytes() == outs[1].tobytes()


def test_one_jobs_output_is_the_nexts_input(tmp_path):
    values = sample((8, 6), "i")
    b, c = (tn.tiled.create(tmp_path / name, (8, 6), "d", 4) for name in ("b.npy", "c.npy"))
    first = tn.tiled.map(abs, saved(tmp_path / "a.npy", values, 4), out=b)
    second = tn.tiled.map(np.sqrt, b, out=c).plan(max_tiles=2)
    with pytest.raises(ValueError, match="until the job that writes it has run"):
        second.run()
    assert first.plan(max_tiles=2).run().traffic == {("file", "cpu"): 192, ("cpu", "file"): 384}
    second.run()
    assert_close(np.load(tmp_path / "c.npy"), np.sqrt(abs(values)))
    with pytest.raises(FileExistsError):
        second.run()


def test_random_job_matches_running_its_tasks_in_order(seed, tmp_path):
    def step(number, *tiles):
        tiles[-1][...] = (sum(tiles) + number) % 1000

    rng, places = random.Random(seed), list(np.ndindex(3, 3))
    for max_tiles in 3, 4, 9:
        start, path = sample((3, 3), "l"), tmp_path / f"{max_tiles}.npy"
        array = start.copy()
        model = {tn.tiled.wrap(array, 1): start, tn.tiled.create(path, (3, 3), "l", 1): 0 * start}
        tiles, tasks = [matrix[place] for matrix in model for place in places], []
        for number in range(200):
            reads, write = rng.sample(tiles, rng.randint(0, 2)), rng.choice(tiles)
            tasks.append(Task(functools.partial(step, number), reads, [write]))
            total = sum(model[tile.matrix][tile[1:]] for tile in reads)
            model[write.matrix][write[1:]] = (total + number) % 1000
        plan = Job(tasks).plan(max_tiles=max_tiles)
        result = plan.run()
        assert (result.loads, result.stores) == (plan.loads, plan.stores)
        np.testing.assert_array_equal([array, np.load(path)], list(model.values()))


def test_task_cannot_change_what_it_only_reads():
    a = tn.tiled.wrap(np.ones((2, 2)))
    with pytest.raises(ValueError, match="read-only"):
        Job([Task(lambda tile: tile.fill(0), [a[0, 0]])]).plan(99).run()


@pytest.mark.parametrize(
    ("fn", "message"),
    [(np.sum, r"shape \(2, 2\), not \(\)"), (lambda t: t * 1j, "returned complex")],
)
def test_maps_function_must_return_a_tile(fn, message):
    with pytest.raises(tn.TenureError, match=message):
        tn.tiled.map(fn, *map(tn.tiled.wrap, np.ones((2, 2, 2)))).plan(999).run()


def test_progress_is_shown_on_request(capsys):
    a, seen = tn.tiled.wrap(np.eye(2), 1), []
    plan = tn.tiled.cholesky(a, tn.tiled.wrap(np.eye(2), 1)).plan(99)
    plan.run(progress=lambda *counts: seen.append(counts))
    plan.run()
    assert (seen, capsys.readouterr().err) == ([(1, 4), (2, 4), (3, 4), (4, 4)], "")
    plan.run(progress=True)
    assert "100%  4 of 4 tasks" in capsys.readouterr().err


def interrupt(folder):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("interfere", "error", "message"),
    [
        (lambda folder: None, np.linalg.LinAlgError, "not positive definite: its first 38 rows"),
        (interrupt, KeyboardInterrupt, None),
        (lambda folder: os.truncate(folder / "a.npy", 200), ValueError, "a.npy was truncated"),
    ],
)
def test_run_that_fails_leaves_nothing(interfere, error, message, device, tmp_path):
    a = definite(40)
    a[37, 37] = -1
    plan = cholesky_job(tmp_path, a, 4).plan(max_tiles=9, device=device)
    before, threads = ledger(device), _thread._count()
    with pytest.raises(error, match=message) as kept:
        plan.run(progress=lambda done, total: done == 30 and interfere(tmp_path))
    assert (names(tmp_path), held_files(tmp_path), ledger(device)) == (["a.npy"], [], before), kept
    deadline = time.monotonic() + 10  # the transfer thread may still be exiting
    while _thread._count() > threads:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    if error is not ValueError:
        np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), a)


def test_files_are_open_only_during_a_run(tmp_path):
    plan, seen = cholesky_job(tmp_path, definite(2), 2).plan(999), []
    seen.append(held_files(tmp_path))
    plan.run(progress=lambda *_: seen.append(held_files(tmp_path)))
    assert list(map(len, [*seen, held_files(tmp_path)])) == [0, 2, 0]


@pytest.mark.parametrize("has_tmpfile", [True, False])
def test_file_that_appears_meanwhile_is_kept_and_no_output_appears(
    has_tmpfile, tmp_path, monkeypatch
):
    if not has_tmpfile:  # as on NFS
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    first, second = (tn.tiled.create(tmp_path / name, (1, 1)) for name in "ab")
    plan = Job([Task(np.copyto, writes=[first[0, 0], second[0, 0]])]).plan(99)
    with pytest.raises(FileExistsError):
        plan.run(progress=lambda *_: (tmp_path / "b").write_text("mine"))
    assert (names(tmp_path), (tmp_path / "b").read_text()) == (["b"], "mine")
    (tmp_path / "b").unlink()
    plan.run()
    assert (names(tmp_path), np.load(tmp_path / "a")) == (["a", "b"], 0)


def test_finished_rows_go_to_disk_in_pieces_before_the_product_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(_plan, "_MIN_PREFETCH_BYTES", 2**20)  # with no thread, the order is fixed
    monkeypatch.setattr(npy, "_WRITE_BACK_SIZE", 100)
    done, sent = [], []
    monkeypatch.setattr(NewFile, "start_flush", lambda _, *piece: sent.append((len(done), *piece)))
    plan = product_job(tmp_path, sample((4, 4)), sample((4, 8)), 2).plan(max_tiles=12)
    plan.run(progress=lambda *_: done.append(None))
    # Each row of tiles has 128 bytes, as has the header, and needs four of the last eight tasks.
    assert sent == [(12, 128, 100), (12, 228, 28), (16, 256, 100), (16, 356, 28)]


def test_transfers_do_not_wait_for_the_write_back_to_end():
    moved = []
    with transfer_queue(lambda: time.sleep(0.001) or True, in_background=True) as queue:
        for count in 1, 2, 3:
            queue.start(moved.append, count)
            queue.finish(count)
    assert moved == [1, 2, 3]


def test_ctrl_c_at_any_call_of_a_run_is_raised_and_does_not_hang():
    a = tn.tiled.wrap(np.eye(2), 1)
    plan = Job([Task(len, [a[0, 0]]), Task(len, [a[1, 1]])]).plan(max_tiles=1)

    def within(frame):
        return frame and (frame.f_code.co_name == "follow" or within(frame.f_back))

    assert next(n for n in itertools.count() if not interrupted(plan.run, n, within)) > 20


def test_views_of_a_mapped_file_alias_only_where_they_overlap(tmp_path):
    path, wrap = tmp_path / "a.npy", functools.partial(tn.tiled.wrap, tile=2)
    a = saved(path, np.arange(32.0).reshape(8, 4), 2)
    first, second = np.load(path, "r+"), np.load(path, "r+")
    for source, out in [
        (a, np.asarray(first)),
        (wrap(np.asarray(first[:4])), np.asarray(second)[3:7]),
        (wrap(first[:4]), first[3:7]),
    ]:
        with pytest.raises(ValueError, match="must not alias"):
            tn.tiled.map(abs, source, wrap(out))
    for source, out in (first[:4], second[4:]), (first[:, :2], first[:, 2:]):
        tn.tiled.map(np.negative, wrap(source), wrap(out)).plan(max_tiles=2).run()
        assert_close(np.asarray(out), -np.asarray(source))


def test_full_disk_fails_before_the_first_task(tmp_path):
    out = tn.tiled.create(tmp_path / "out.npy", (2**24, 2**24), tile=1)
    with pytest.raises(OSError, match="cannot reserve 2 PiB") as caught:
        Job([Task(pytest.fail, writes=[out[0, 0]])]).plan(99).run()
    assert (caught.value.errno, names(tmp_path)) == (errno.ENOSPC, [])


def test_bad_files_are_named(tmp_path):
    path, a = tmp_path / "a.npy", saved(tmp_path / "a.npy", np.eye(4), 2)
    whole = path.read_bytes()
    plan = tn.tiled.map(abs, a, tn.tiled.wrap(np.eye(4), 2)).plan(999)
    for attempt, message in [
        (lambda: tn.tiled.create(path, (1, 1)), "never overwrites"),
        (lambda: tn.tiled.create(tmp_path / "no/b.npy", (1, 1)), "in this folder"),
        (lambda: tn.tiled.open(tmp_path / "b.npy"), "No such file"),
        (lambda: tn.tiled.open(os.devnull), "not a regular file"),
        (lambda: tn.tiled.map(abs, tn.tiled.wrap(np.eye(4), 2), a), "read-only"),
        (lambda: tn.tiled.map(abs, a, tn.tiled.wrap(np.load(path, "r+"), 2)), "alias"),
        (lambda: saved(tmp_path / "o.npy", np.array([[None]]), 1), "only numbers"),
    ]:
        with pytest.raises(tn.TenureError, match=message):
            attempt()
    for contents, message in [
        (whole[:-1], "is truncated"),
        (whole[:20], "not a .npy"),
        (whole[:6] + b"\x09\0" + whole[8:10] + b"\0\0" + whole[10:], "unknown .npy version 9.0"),
        (whole.replace(b"(4, 4)", b"(4, 4("), "not a .npy"),
        (whole.replace(b"(4, 4)", b"(2, 8)"), "has a new header since it was opened"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(tn.TenureError, match=message):
            plan.run()
