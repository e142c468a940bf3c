"""A job can have any number of matrices and files, and its cost grows linearly with them."""

import itertools
import os
import random
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import tenure as tn
from support.library import python, run_python
from support.tiles import saved
from tenure.tiled import Job, Matrix, Task, Tile

pytestmark = pytest.mark.slow


def copy(source, target):
    target[...] = source


def add(source, target):
    target += source


@pytest.fixture
def few_descriptors():
    """Lower the limit on descriptors, so that only a few of a job's files stay open."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = max(int(each.name) for each in Path("/proc/self/fd").iterdir()) + 20
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    yield limit
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("has_tmpfile", [True, False])
def test_more_files_than_descriptors(has_tmpfile, few_descriptors, tmp_path, monkeypatch):
    if not has_tmpfile:  # as on NFS
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    values = [np.arange(4.0 * (n % 5 + 1)).reshape(-1, 4) + n for n in range(few_descriptors + 9)]
    inputs = [saved(tmp_path / f"in{n}.npy", each, (9, 2)) for n, each in enumerate(values)]
    outputs = [
        tn.tiled.create(tmp_path / f"out{n}", a.shape, tile=a.tile) for n, a in enumerate(inputs)
    ]
    tasks = [
        Task(add, [a[0, j], out[0, j]], [out[0, j]])
        for j in (0, 1, 0)  # so that each file is opened again, and each output read back
        for a, out in zip(inputs, outputs, strict=True)
    ]
    Job(tasks).plan(max_tiles=2).run()
    for n, each in enumerate(values):
        np.testing.assert_array_equal(np.load(tmp_path / f"out{n}"), each * [2, 2, 1, 1])
        assert (tmp_path / f"out{n}").stat().st_size == (tmp_path / f"in{n}.npy").stat().st_size
    assert len(list(tmp_path.iterdir())) == 2 * len(values)


def test_many_outputs_appear_together_or_not_at_all(few_descriptors, tmp_path):
    outputs = [tn.tiled.create(tmp_path / str(n), (1, 1)) for n in range(few_descriptors)]
    plan = Job(Task(len, writes=[each[0, 0]]) for each in outputs).plan(99)
    for taken in tmp_path / "0", tmp_path / str(len(outputs) - 1):
        with pytest.raises(FileExistsError):
            plan.run(progress=lambda *_, path=taken: path.write_text("mine"))
        assert (list(tmp_path.iterdir()), taken.read_text()) == ([taken], "mine")
        taken.unlink()
    plan.run()
    assert len(list(tmp_path.iterdir())) == len(outputs)


MANY_OUTPUTS = """
    import os, resource
    os.chdir({folder!r})
    resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
    outputs = [tn.tiled.create(str(n), (1, 1)) for n in range(40)]
    plan = tn.tiled.Job(tn.tiled.Task(len, writes=[each[0, 0]]) for each in outputs).plan(99)
"""


def test_killed_run_leaves_none_of_many_outputs(tmp_path):
    kill = "    plan.run(progress=lambda done, total: done == total and os.kill(os.getpid(), 9))"
    run = python(MANY_OUTPUTS.format(folder=str(tmp_path)) + kill)
    assert (run.returncode, list(tmp_path.iterdir())) == (-9, [])


def test_limit_on_a_files_size_applies_to_each_output_alone(tmp_path):
    limit = "    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); plan.run()"
    run_python(MANY_OUTPUTS.format(folder=str(tmp_path)) + limit)
    assert len(list(tmp_path.iterdir())) == 40


def test_input_that_is_replaced_while_closed_is_an_error(few_descriptors, tmp_path):
    inputs = [saved(tmp_path / f"{n}.npy", np.ones((1, 1)), 1) for n in range(few_descriptors)]
    np.save(tmp_path / "other.npy", np.zeros((1, 1)))

    def replace(done, total):
        if done == len(inputs) // 2:
            (tmp_path / "other.npy").replace(tmp_path / "0.npy")

    with pytest.raises(ValueError, match=r"0\.npy was changed or replaced"):
        Job(Task(len, [a[0, 0]]) for a in 2 * inputs).plan(max_tiles=1).run(progress=replace)


def pairs(inputs, outputs):
    return [Task(copy, [a[0, 0]], [b[0, 0]]) for a, b in zip(inputs, outputs, strict=True)]


def between(views):
    matrices = list(map(tn.tiled.wrap, views))
    return pairs(matrices[::2], matrices[1::2])


def files(count, folder):
    inputs = [saved(folder / f"{n}.npy", np.eye(1), 1) for n in range(count)]
    return pairs(inputs, [tn.tiled.create(folder / f"out{n}", (1, 1)) for n in range(count)])


def one_wide_task(count, folder):
    a, b = (tn.tiled.wrap(np.ones((1, count)), 1) for _ in range(2))
    return [Task(lambda *tiles: None, *([each[0, j] for j in range(count)] for each in (a, b)))] * 2


def submatrices(count, folder):
    bands = np.split(np.ones((2 * count // 5, 20)), count // 5)
    return between(part for band in bands for part in np.hsplit(band, 10))


def every_nth_column(count, folder):
    whole = np.ones((3, 4 * count + 1))[:, :-1]
    return between(whole[:, n :: 2 * count] for n in range(2 * count))


def mapped_columns(count, folder):
    return between(np.hsplit(np.memmap(folder / "a", "d", "w+", shape=(3, 2 * count)), 2 * count))


SHAPES = {
    "arrays": lambda count, folder: between(np.ones((2, 2)) for _ in range(2 * count)),
    "columns": lambda count, folder: between(np.hsplit(np.ones((3, 2 * count)), 2 * count)),
    "submatrices": submatrices,
    "every nth column": every_nth_column,
    "mapped columns": mapped_columns,
    "files": files,
    "one wide task": one_wide_task,
}


@pytest.mark.usefixtures("unflushed")
@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_linearly_with_the_job(shape, tmp_path, monkeypatch):
    """Counts Python calls. `__eq__` is made a Python call, so that a linear search shows up."""
    for kind, base in (Matrix, object), (Tile, tuple):
        monkeypatch.setattr(kind, "__eq__", lambda a, b, base=base: base.__eq__(a, b))

    def calls(count):
        (folder := tmp_path / str(count)).mkdir()
        tasks, counter = SHAPES[shape](count, folder), itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            Job(tasks).plan("1MiB").run()
        finally:
            sys.setprofile(None)
        return next(counter)

    assert calls(400) < 4.6 * calls(100)


def test_output_is_rejected_exactly_when_it_shares_memory(seed):
    rng, rejected = random.Random(seed), 0
    flat = np.zeros(24 * 30)

    def view():
        rows, columns = rng.choice([(24, 30), (24, 30), (20, 36), (23, 31)])
        whole = flat[rng.choice([0, 0, 7]) :][: (rows - 1) * columns].reshape(-1, columns)
        part = whole[
            tuple(slice(rng.randrange(19), None, rng.choice([1, 1, 2, 5, -3])) for _ in "ij")
        ]
        return rng.choice([part, part.T])[: rng.randint(1, 5), : rng.randint(1, 5)]

    for _ in range(1000):
        inputs, outputs = ([view() for _ in range(rng.randint(1, 4))] for _ in range(2))
        others = [*itertools.product(inputs, outputs), *itertools.combinations(outputs, 2)]
        task = Task(len, *([tn.tiled.wrap(a)[0, 0] for a in each] for each in (inputs, outputs)))
        if any(itertools.starmap(np.shares_memory, others)):
            rejected += 1
            with pytest.raises(ValueError, match="must not alias"):
                Job([task])
        else:
            Job([task])
    assert 100 < rejected < 900


def test_two_paths_to_one_new_file_alias(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    outputs = [tn.tiled.create(tmp_path / name, (1, 1)) for name in ("a", "link/a")]
    with pytest.raises(ValueError, match="must not alias"):
        Job([Task(len, writes=[each[0, 0] for each in outputs])])
