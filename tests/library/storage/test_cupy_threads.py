"""Work and memory stay in order when each thread has its own default stream in CuPy."""

import pytest

from support.gpu import importing_support, is_simulated
from support.library import run_python


def with_per_thread_streams(code):
    """Run `code` with CuPy's per-thread default stream. It can use the helpers defined below."""
    start = f"""
        from concurrent.futures import ThreadPoolExecutor
        import cupy
        from doubles import cupy_kernels
        from support.gpu import RawStream
        if {is_simulated()}:
            cupy_kernels.install()
        pool, gpu = ThreadPoolExecutor(1), "cuda:0"
        in_thread = lambda function: pool.submit(function).result()
        delay = lambda: RawStream(0, 2).delay()
        seen = lambda array: print(set(array.to("cpu").numpy().tolist()))
    """
    return run_python(start + code, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1", **importing_support())


def test_threads_maths_keeps_its_order_with_per_thread_streams(gpu):
    code = """
        array = tn.full(1000, 3.0, device=gpu)
        in_thread(lambda: (delay(), array.__iadd__(1)))
        array += 1
        seen(array)
    """
    assert with_per_thread_streams(code) == "{5.0}\n"


@pytest.mark.parametrize("stream", ["null", "ptds"])
def test_another_threads_work_on_a_cupy_view_is_waited_for(stream, gpu):
    code = f"""
        with tn.cuda.Stream(gpu):
            array = tn.full(1000, 3.0, device=gpu)
        def add():
            with cupy.cuda.Stream.{stream}:
                view = array.cupy()
                delay()
                view += 1
        in_thread(add)
        with tn.cuda.Stream(gpu):
            seen(array)
    """
    assert with_per_thread_streams(code) == "{4.0}\n"


@pytest.mark.parametrize("stream", ["null", "ptds"])
def test_memory_passes_between_per_thread_streams_in_order(stream, gpu):
    code = f"""
        def make(value):
            with tn.scope(), cupy.cuda.Stream.{stream}:
                delay()
                return cupy.asarray(np.full(1000, value))
        in_thread(lambda: make(3.0).size)
        array = make(4.0)
        cupy.cuda.get_current_stream().synchronize()
        tn.cuda.synchronize()
        print(set(array.get().tolist()))
    """
    assert with_per_thread_streams(code) == "{4.0}\n"
