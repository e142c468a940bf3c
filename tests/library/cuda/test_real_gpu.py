"""What only a real GPU can show: CuPy's kernels, graphs that run, and PyTorch."""

import textwrap

import numpy as np
import pytest

import tenure as tn
from support.gpu import importing_support, ordinal_of
from support.library import MiB, ledger, python, values

pytestmark = pytest.mark.real_gpu

# Each needs scratch beside its result. The length is prime, for which an FFT needs the most.
NUMBERS = np.random.default_rng(0).random(100_003)
JOBS = {
    "sort": (lambda xp, a: xp.sort(a), NUMBERS),
    "argsort": (lambda xp, a: xp.argsort(a), NUMBERS),
    "fft": (lambda xp, a: xp.fft.fft(a), NUMBERS.astype(complex)),
}


def run_within(budget, job, plain, gpu, cupy):
    """Checks a job's values, on a plain CuPy array or on an Array, and that it leaves nothing."""
    function, host = JOBS[job]
    array, before = tn.array(host, device=gpu), ledger(gpu)
    try:
        with budget, tn.scope():
            found = function(cupy, array.cupy()).get() if plain else values(function(np, array))
    finally:
        cupy.fft.config.get_plan_cache().clear()
    np.testing.assert_allclose(found, function(np, host), rtol=1e-9, atol=1e-7)
    assert ledger(gpu) == before


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_tight_budget_gives_the_right_values_or_an_error(job, plain, gpu, cupy):
    """cupy/cupy 9894. The second limit has room for the result, and none for the scratch."""
    size, refused = JOBS[job][1].nbytes, []
    error = MemoryError if plain else tn.OutOfMemory  # a sort drops the allocator's own
    for limit in size // 2, size, size * 3 // 2, size * 2, size * 3, size * 64:
        try:
            run_within(tn.budget(limit, device=gpu), job, plain, gpu, cupy)
        except error:
            refused.append(limit)
    assert size // 2 in refused
    assert size * 64 not in refused


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_scratch_that_spills_gives_the_right_values(job, plain, gpu, cupy):
    run_within(tn.budget(JOBS[job][1].nbytes, device=gpu, spill="pinned"), job, plain, gpu, cupy)


@pytest.mark.parametrize("way", [1, -1])
def test_view_whose_few_items_span_over_2_gib(way, gpu, cupy):
    step, marks = 2**29, [1, 2, 3, 4, 5, 6]
    with tn.scope():
        whole = tn.zeros(5 * step + 1, "u1", device=gpu)
        view = whole[:: way * step]
        view += tn.array(marks, "u1", device=gpu)
        by_copies = [int(values(whole[n * step : n * step + 1])[0]) for n in range(6)]
        assert (by_copies[::way], values(view).tolist(), int(np.sum(view))) == (marks, marks, 21)
    tn.trim()


@pytest.mark.parametrize("non_blocking", [False, True])
def test_graph_that_was_captured_around_frees_runs(non_blocking, gpu, cupy):
    exports = [tn.ones(MiB, device=gpu).cupy()]
    with tn.scope(), cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        array = tn.ones(1000, device=gpu)
        view = array.cupy()
        cupy.add(view * 2, 1, out=view)  # which compiles the kernels
        stream.begin_capture()
        try:
            cupy.add(view * 2, 1, out=view)
            exports.clear()
            tn.trim()
        finally:
            graph = stream.end_capture()
        tn.trim()
        others = [cupy.zeros(1000) for _ in range(10)]  # none may be the graph's temporary
        graph.launch(stream)
        graph.launch(stream)
        assert set(values(array).tolist()) == {15}
        assert not any(other.get().any() for other in others)


def power_iteration(xp, matrix):
    """It knows nothing of Tenure."""
    matrix = xp.asarray(matrix)
    centred = matrix - matrix.mean(axis=0)
    vector = xp.ones(matrix.shape[1])
    for _ in range(3):
        vector = centred.T @ (centred @ vector)
        vector /= xp.sqrt((vector * vector).sum())
    return centred, vector


def test_unchanged_cupy_program_with_more_data_than_its_budget(gpu, cupy):
    host = np.random.default_rng(0).random((8192, 512))
    with tn.budget(host.nbytes // 4, device=gpu, spill="pinned") as budget:
        centred, vector = power_iteration(cupy, host)
    assert (tn.locate(centred).place, tn.locate(vector).place) == ("pinned", gpu)
    assert 0 < budget.peak <= host.nbytes // 4
    np.testing.assert_allclose(vector.get(), power_iteration(np, host)[1], atol=1e-9)


@pytest.mark.pytorch
class TestWithPytorch:
    """Each in a process of its own, since PyTorch brings its own copies of NVIDIA's libraries."""

    @pytest.fixture
    def run(self, gpu):
        start = textwrap.dedent(f"""
            import torch
            from support.gpu import RawStream, slow_stream
            from support.library import ledger, values
            gpu, ordinal = "{gpu}", {ordinal_of(gpu)}
            torch.cuda.set_device(ordinal)
        """)

        def run(code):
            done = python(start + textwrap.dedent(code), **importing_support())
            assert done.returncode == 0, done.stderr

        return run

    def test_tensor_shares_an_arrays_memory_and_outlives_its_scope(self, run):
        run("""
            with tn.scope():
                with slow_stream(gpu):
                    array = tn.full((10, 100), 7.0, device=gpu)
                tensor = torch.from_dlpack(array)
                assert (str(tensor.device), tensor.sum().item()) == (gpu, 7000)
                tensor += 1
                torch.cuda.synchronize()
                assert values(array).sum() == 8000
            others = [tn.zeros(1000, device=gpu) for _ in range(10)]
            assert tensor.sum().item() == 8000
            del tensor, others
            assert ledger(gpu) == (0, 0)
        """)

    def test_array_shares_a_tensors_memory_in_the_order_of_its_stream(self, run):
        run("""
            for device in tn.cuda.devices():
                tensor = torch.arange(12.0, device=device).reshape(3, 4)
                array = tn.from_dlpack(tensor.T)
                assert (array.device, values(array).tolist()) == (device, tensor.T.tolist())
            stream = torch.cuda.Stream()
            with torch.cuda.stream(stream), tn.cuda.Stream(gpu):
                tensor = torch.zeros(1000, device=gpu)
                tensor += 1  # the first use of a kernel can wait for the whole device
                RawStream(ordinal, stream.cuda_stream).delay()
                tensor += 1
                array = tn.from_dlpack(tensor)
                assert values(array).sum() == 2000
                tensor += 1
            torch.cuda.synchronize()
            del tensor
            assert (values(array).sum(), ledger(gpu)) == (3000, (0, 0))
        """)

    def test_graph_that_was_captured_around_frees_runs(self, run):
        run("""
            tensors = [torch.from_dlpack(tn.ones(2**20, device=gpu))]
            total, graph = torch.zeros(10, device=gpu), torch.cuda.CUDAGraph()
            total += 1
            with torch.cuda.graph(graph):
                total += 1
                tensors.clear()
                tn.trim()
            graph.replay()
            graph.replay()
            tn.cuda.synchronize()
            assert (total.sum().item(), ledger(gpu)) == (30, (0, 0))
        """)
