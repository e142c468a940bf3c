"""What is special to a GPU. The rest of the library's tests run on one too, through --place."""

import ctypes
import json
import os
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import tenure as tn
from benchmarks import gpu as benchmark
from support.gpu import count, fail_next, importing_support
from support.library import MiB, run_python, values
from tenure._backends.cuda.runtime import get_runtime

ASK_FOR_A_GPU = """
    try:
        tn.ones(3, device="cuda:0")
        print("no error")
    except tn.TenureError as error:
        print(type(error).__name__, error)
"""

MULTIPLY = """
    try:
        tn.linalg.matmul(*[tn.ones(3, device="cuda:0")] * 2)
    except tn.TenureError as error:
        print(error)
"""


def test_devices_are_named_as_device_arguments(gpu):
    assert gpu in tn.cuda.devices()
    array = tn.array([1, 2, 3])
    for device in tn.cuda.devices():
        array = array.to(device)
        assert array.device == device
    assert values(array).tolist() == [1, 2, 3]


def test_missing_device_lists_the_real_ones(gpu):
    with pytest.raises(ValueError, match=f"no cuda:99.*{gpu}"):
        tn.empty(1, device="cuda:99")


@pytest.mark.parametrize("use", [tn.Array.numpy, np.asarray, lambda a: tn.ones(1) + a])
def test_host_operation_says_how_to_move_the_array(use, gpu):
    with pytest.raises(TypeError, match=rf'on {gpu}(.|\n)*\.to\("cpu"\)'):
        use(tn.ones(1, device=gpu))


def test_calling_threads_context_is_left_as_it_was(gpu):
    current = ctypes.c_void_p(1)

    def use():
        values(tn.ones(3, device=gpu))
        ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(current))

    thread = threading.Thread(target=use)
    thread.start()
    thread.join()
    assert current.value is None


def test_full_device_is_reported_with_its_figures(gpu):
    with pytest.raises(tn.OutOfMemory, match=f"64 TiB on {gpu}: the device has .* free of"):
        tn.empty(2**46, "u1", device=gpu)


def test_show_config_names_the_plugin_and_the_device(gpu, capsys):
    tn.show_config()
    output = capsys.readouterr().out
    assert f"tenure-{get_runtime().variant}" in output
    assert f"\n{gpu} " in output
    assert re.search(r"\ncuBLAS +1\d\.\d+, .*libcublas(.|\n)*\nNCCL +2\.(.|\n)*\nCuPy +\d", output)


def test_plugin_imports_without_a_driver_and_says_what_is_missing(gpu, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # the loader stops here, even where a driver is installed
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', tmp_path)}"
    code = (
        f"\n    import tenure_{get_runtime().variant}\n    print(tn.cuda.devices()){ASK_FOR_A_GPU}"
    )
    output = run_python(code, LD_LIBRARY_PATH=path)
    assert output.startswith("[]\nNoGpu the NVIDIA driver is missing")
    assert "libcuda.so.1" in output


@pytest.mark.simulator
class TestOnTheSimulator:
    @pytest.mark.unguarded
    def test_fresh_memory_is_poisoned(self):
        tn.trim()
        assert (values(tn.empty(8 * MiB, "u1", device="cuda:1")) == 0xA5).all()

    @pytest.mark.unguarded
    def test_empty_pool_serves_the_whole_device_after_any_history(self):
        for size in (3, 128, 200, 256):
            assert tn.empty(size * MiB, "u1", device="cuda:1").nbytes == size * MiB
        tn.trim()

    @pytest.mark.parametrize("size", [8, 3 * MiB, 50 * MiB])
    def test_small_array_does_not_pin_a_large_cached_region(self, size):
        tn.empty(190 * MiB, "u1", device="cuda:1")
        survivor = tn.empty(size, "u1", device="cuda:1")
        tn.empty(190 * MiB, "u1", device="cuda:1")
        assert tn.stats("cuda:1").live == survivor.nbytes
        tn.trim()

    def test_scalar_fill_is_the_kernels_work(self):
        fail_next("cuLaunchKernel", 801)
        with pytest.raises(tn.TenureError, match=r"cannot fill .*CUDA_ERROR_NOT_SUPPORTED"):
            tn.ones(3, device="cuda:0")

    @pytest.mark.parametrize(
        ("variable", "value", "expected"),
        [
            ("TENURE_SIM_VERSION", "11080", "too old: it supports CUDA 11.8"),
            ("TENURE_SIM_DEVICES", "0", "no CUDA-capable device"),
            ("TENURE_SIM_ARCHITECTURE", "35", "has kernels for sm_"),
            ("TENURE_SIM_ARCHITECTURE", "89", "no error"),  # by the cubin of its major
            ("TENURE_SIM_ARCHITECTURE", "130", "no error"),  # by the PTX
        ],
    )
    def test_machine_is_served_or_told_why_not(self, variable, value, expected):
        assert expected in run_python(ASK_FOR_A_GPU, **{variable: value})

    def test_oldest_driver_of_the_major_is_enough(self):
        version = f"{get_runtime().variant.removeprefix('cu')}000"
        assert run_python(ASK_FOR_A_GPU, TENURE_SIM_VERSION=version) == "no error\n"

    def test_no_context_is_left_by_stats_or_by_a_failed_start(self):
        code = f"""{ASK_FOR_A_GPU}
    import ctypes
    tn.stats("cuda:0")
    flags, active = ctypes.c_uint(), ctypes.c_int(1)
    state = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState
    print(state(0, ctypes.byref(flags), ctypes.byref(active)), active.value)"""
        assert run_python(code, TENURE_SIM_ARCHITECTURE="35").endswith("\n0 0\n")

    @pytest.mark.parametrize(
        ("hidden", "rest"),
        [
            (
                "0",
                [
                    "30 MiB  this process's CUDA context and other libraries",
                    "50 MiB  other processes",
                ],
            ),
            ("1", ["80 MiB  this process's CUDA context and other libraries, and other processes"]),
        ],
    )
    def test_full_device_says_who_has_its_memory(self, hidden, rest):
        code = """\
            held = tn.empty(2**26, "u1", device="cuda:0")
            workspace = tn.Workspace("12MiB", device="cuda:0")
            try:
                tn.empty(2**27, "u1", device="cuda:0")
            except tn.OutOfMemory as error:
                print(error)
        """
        machine = {"TENURE_SIM_CONTEXT_MIB": "30", "TENURE_SIM_OTHERS_MIB": "50"}
        output = run_python(code, TENURE_SIM_HIDDEN_PID=hidden, TENURE_GUARD="0", **machine)
        assert [line.strip() for line in output.splitlines()] == [
            "cannot allocate 128 MiB on cuda:0: the device has 100 MiB free of 256 MiB.",
            "64 MiB  Tenure's arrays",
            "64 MiB    <string>:2",
            "12 MiB  Tenure's workspaces and gaps",
            *rest,
        ]

    def test_nvml_is_started_once(self):
        for _ in range(3):
            with pytest.raises(tn.OutOfMemory, match="other processes"):
                tn.empty(2**46, "u1", device="cuda:0")
        assert count("nvml starts") == 1

    def test_library_that_reports_another_major_is_refused(self):
        output = run_python(MULTIPLY, TENURE_SIM_LIBRARY_MAJOR="7")
        assert re.match(r"tenure-cu1. needs cuBLAS 1. .* but .* is cuBLAS 7\.", output)

    def test_library_of_the_other_major_is_named(self, tmp_path):
        own, other = get_runtime().major, 25 - get_runtime().major
        simulator = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])
        shutil.copy(simulator / "libcuda.so.1", tmp_path)
        shutil.copy(simulator / f"libcublas.so.{own}", tmp_path / f"libcublas.so.{other}")
        (tmp_path / f"libcublas.so.{own}").touch()  # the search stops here, whatever is installed
        output = run_python(MULTIPLY, LD_LIBRARY_PATH=str(tmp_path))
        assert f"{tmp_path}/libcublas.so.{other} is for another CUDA major" in output
        assert f'pip install "tenure[cu{own}]"' in output

    @pytest.mark.not_in("asan", "guard", "tsan", because="it is slow there, and tests a benchmark")
    def test_benchmark_runs_to_its_verdicts(self, gpu, cupy, monkeypatch):
        """Its times mean nothing here, and CuPy's own pools and copies cannot start."""
        monkeypatch.setattr(cupy.cuda.runtime, "memcpyAsync", lambda *arguments: None)
        monkeypatch.setattr(benchmark, "TURNS", 1)
        with tn.scope():
            spare, asked = cupy.empty(16 * MiB, "u1"), []
            pool = lambda size: (asked.append(size), spare.data)[1]  # noqa: E731
            targets = benchmark.measure(cupy, pool, 1, copied=MiB, side=8)
        assert [type(target.met) for target in targets] == [bool] * 5
        assert asked.count(16 * MiB) == 2000, "CuPy's side must not pass through Tenure"

    def test_benchmark_needs_no_other_package_and_writes_json(self, tmp_path):
        code = f"""
            import runpy, sys
            sys.modules.update(dict.fromkeys(["tenure_release", "psutil", "pytest", "dask"]))
            sys.argv[1:] = "gpu", "--json", {str(tmp_path / "rows.json")!r}
            runpy.run_module("benchmarks", run_name="__main__")
        """
        assert run_python(code, **importing_support()).count("| not run |") == 5
        saved = json.loads((tmp_path / "rows.json").read_text())
        assert [(row["ratio"], row["met"]) for row in saved["targets"]] == [(None, None)] * 5
