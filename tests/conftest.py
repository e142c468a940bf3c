"""Chooses which tests run, and on which places.

A test that does not apply is deselected, never skipped: the matrix fails a cell with a skip.
"""

import gc
import importlib.util
import os
import sysconfig
from pathlib import Path

import pytest

HAS_THE_PIPELINE = bool(importlib.util.find_spec("tenure_release"))
DEFAULT_SUITES = [
    "library",
    "leaks",
    "ci",
    *(["release/unit", "mutation", "pages"] if HAS_THE_PIPELINE else []),
]


def pytest_addoption(parser):
    parser.addoption(
        "--place", action="append", help="cpu (the default), pinned or cuda:N; repeatable"
    )
    parser.addoption("--quick", action="store_true", help="leave out the tests marked `thorough`")


def pytest_configure():
    os.environ.setdefault("TENURE_SIM_SEED", os.environ.get("MATRIX_SEED", "0"))


def is_default_run(config):
    """Whether pytest was given no path."""
    return config.args_source == pytest.Config.ArgsSource.TESTPATHS


def pytest_report_header(config):
    if is_default_run(config):
        yield "running the quick tests; name a path to run its slow tests too"
        if not HAS_THE_PIPELINE:
            yield "NOT RUN: the tests of tenure-release, which need `pip install -e release`"


def pytest_ignore_collect(collection_path, config):
    suites = (Path(__file__).parent / each for each in DEFAULT_SUITES)
    if is_default_run(config) and not any(
        collection_path.is_relative_to(suite) or suite.is_relative_to(collection_path)
        for suite in suites
    ):
        return True
    return None


def places(config):
    return config.getoption("--place") or ["cpu"]


def gpus(config):
    return [place for place in places(config) if place.startswith("cuda")]


def is_real(config):
    if not gpus(config):
        return False
    from support.gpu import is_simulated

    return not is_simulated()


def has_pytorch():
    """A build for CUDA. Importing it to ask would take seconds, and load its own libraries."""
    spec = importlib.util.find_spec("torch")
    return bool(
        spec and spec.origin and Path(spec.origin, "../lib/libtorch_cuda.so").resolve().exists()
    )


def pytest_generate_tests(metafunc):
    """`place` is each chosen place, and `gpu` each chosen GPU."""
    chosen = places(metafunc.config)
    if "place" in metafunc.fixturenames:
        metafunc.parametrize("place", chosen)
    if "gpu" in metafunc.fixturenames:
        metafunc.parametrize("gpu", gpus(metafunc.config) or [None])


def pytest_collection_modifyitems(config, items):
    chosen, mode = places(config), os.environ.get("MATRIX_MODE")
    cell = {mode, os.environ.get("MATRIX_VARIANT")}
    setting = {mode, os.environ.get("MATRIX_EMULATOR")}
    setting |= {"free-threaded"} if sysconfig.get_config_var("Py_GIL_DISABLED") else set()
    needs = {"real_gpu": lambda: is_real(config), "pytorch": has_pytorch}

    def applies(item):
        if item.get_closest_marker("unguarded") and os.environ.get("TENURE_GUARD") == "1":
            return False
        only = item.get_closest_marker("in_the_matrix")
        if only and not (mode and mode in (only.args or [mode])):
            return False
        marks = item.iter_markers("thorough")
        thorough = any(not mark.args or cell & {*mark.args} for mark in marks)
        if thorough and (config.getoption("--quick") or is_default_run(config)):
            return False
        if item.get_closest_marker("slow") and is_default_run(config):
            return False
        if any(setting & {*mark.args} for mark in item.iter_markers("not_in")):
            return False
        if any(item.get_closest_marker(mark) and not met() for mark, met in needs.items()):
            return False
        if "gpu" in item.fixturenames or item.get_closest_marker("simulator"):
            return bool(gpus(config))
        return "place" in item.fixturenames or "cpu" in chosen

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@pytest.fixture(autouse=True)
def _no_old_garbage():
    """An earlier test's arrays must not leave the ledger in the middle of this one."""
    gc.collect()
    gc.freeze()  # which keeps the next collection quick


@pytest.fixture(autouse=True)
def _no_copy_in_flight(request):
    """An earlier test's must not leave the ledger of pinned memory in the middle of this one."""
    if {"place", "gpu"} & set(request.fixturenames):
        import tenure

        tenure.cuda.synchronize()


@pytest.fixture
def cupy(request):
    """CuPy, able to compute: by itself on a real GPU, and through a double on the simulator.
    Its current device is the test's."""
    import cupy

    from support.gpu import is_simulated

    if is_simulated():
        from doubles import cupy_kernels

        cupy_kernels.install()
    chosen = request.node.callspec.params
    with cupy.cuda.Device(int((chosen.get("gpu") or chosen["place"]).removeprefix("cuda:"))):
        yield cupy


@pytest.fixture
def seed():
    """The matrix gives another in each run, and prints it with any failure."""
    return int(os.environ.get("MATRIX_SEED", "0"))


@pytest.fixture(params=["workspace", "spill"])
def in_a_file(request):
    """Given a folder, makes a context whose arrays go to a file there."""
    import tenure as tn

    if request.param == "spill":
        return lambda folder: tn.budget(0, spill=folder)
    return lambda folder: tn.Workspace(dir=folder)


@pytest.fixture
def unflushed(monkeypatch):
    """For loops that would wait for the disk thousands of times."""
    monkeypatch.setattr("tenure._util.new_files.NewFile.flush", lambda self: None)
