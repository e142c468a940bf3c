import numpy as np
import pytest

import tenure as tn
from support.gpu import RawStream, count, ordinal_of
from support.tiles import cholesky_job, definite, product_job, run_as_planned, sample
from tenure.tiled import Job, Task


@pytest.mark.simulator
@pytest.mark.unguarded
@pytest.mark.parametrize("name", ["matmul", "cholesky"])
def test_traffic_is_what_the_driver_counted(name, gpu, tmp_path):
    a = definite(300)
    job = product_job(tmp_path, a, a, 96) if name == "matmul" else cholesky_job(tmp_path, a, 96)
    tn.cuda.synchronize()
    before = [count(kind) for kind in ("uploaded", "downloaded", "default workspace")]
    plan = run_as_planned(job, gpu, budget=6 * 96 * 96 * 8)
    after = [count(kind) for kind in ("uploaded", "downloaded", "default workspace")]
    infos = 4 * 4 if name == "cholesky" else 0  # one int32 from cuSOLVER for each diagonal tile
    moved = [plan.traffic["pinned", gpu], plan.traffic[gpu, "pinned"] + infos, 0]
    assert np.subtract(after, before).tolist() == moved
    expected = a @ a if name == "matmul" else np.linalg.cholesky(a)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-8)


def test_functions_get_cupys_arrays(gpu, cupy):
    def add(tile, total):
        assert isinstance(tile, cupy.ndarray)
        total += tile

    values, doubled, sums = sample((12, 8)), np.empty((12, 8)), np.ones((4, 8))
    a, b, c = (tn.tiled.wrap(each, 4) for each in (values, doubled, sums))
    tn.tiled.map(lambda tile: tile * 2, a, out=b).plan(max_tiles=4, device=gpu).run()
    tasks = [  # the second row starts again from zero
        Task(add, [b[i, j], c[0, j]] if i != 1 else [b[i, j]], [c[0, j]])
        for i, j in np.ndindex(a.grid)
    ]
    Job(tasks).plan(max_tiles=3, device=gpu).run()
    np.testing.assert_allclose(sums, 2 * (values[4:8] + values[8:]))


def test_tile_that_a_function_keeps_is_reused_only_after_its_last_use(gpu, cupy):
    def copy_kept(out):
        stream = RawStream(ordinal_of(gpu), cupy.cuda.get_current_stream().ptr)
        stream.copy(out.data.ptr, kept[0].data.ptr, out.nbytes)
        kept.clear()

    values, copies, kept = sample((40, 4)), np.zeros((40, 4)), []
    a, out = (tn.tiled.wrap(each, (1, 4)) for each in (values, copies))
    tasks = []
    for i in range(40):
        tasks += Task(kept.append, [a[i, 0]]), Task(copy_kept, writes=[out[i, 0]])
    # Delay every store until the end, because a store would wait for the GPU.
    keep_resident = Task(lambda *_: None, [out[i, 0] for i in range(40)])
    Job([*tasks, keep_resident]).plan(max_tiles=99, device=gpu).run()
    np.testing.assert_array_equal(copies, values)


@pytest.mark.simulator
def test_run_that_stores_nothing_ends_with_the_gpu_idle(gpu, cupy):
    a = tn.tiled.wrap(sample((2, 2)))
    Job([Task(id, [a[0, 0]])]).plan(max_tiles=1, device=gpu).run()
    assert count("pending") == 0


def test_array_on_a_gpu_is_not_wrapped(gpu):
    with pytest.raises(TypeError, match=r'to\("cpu"\)'):
        tn.tiled.wrap(tn.ones((2, 2), device=gpu))
