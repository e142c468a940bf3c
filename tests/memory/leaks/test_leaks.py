"""Every public operation, and its error path, leaves nothing behind."""

import dis
import functools
import inspect
import sys

import pytest

from support import public
from support.leak_checks import assert_leak_free
from support.operations import ANYWHERE, IN_FILES, ON_A_GPU, ON_THE_HOST

pytestmark = [pytest.mark.thorough("guard"), pytest.mark.usefixtures("unflushed")]

GPU_ONLY = "tenure.cuda.", "tenure.Array.cupy"


@pytest.mark.parametrize("name", ANYWHERE)
def test_operation_does_not_leak(name, place):
    assert_leak_free(lambda: ANYWHERE[name](place), place)


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_host_operation_does_not_leak(name):
    assert_leak_free(ON_THE_HOST[name])


@pytest.mark.parametrize("name", IN_FILES)
def test_file_operation_does_not_leak(name, tmp_path):
    assert_leak_free(lambda: IN_FILES[name](tmp_path), folder=tmp_path)


@pytest.mark.parametrize("name", ON_A_GPU)
def test_gpu_operation_does_not_leak(name, gpu, cupy):
    assert_leak_free(lambda: ON_A_GPU[name](gpu), gpu)


def not_called(functions, scenarios):
    """Return the names of the functions that no scenario calls with success.

    A call counts only if the scenario makes it, and not another of the functions.
    """
    names = {inspect.unwrap(function).__code__: name for name, function in functions.items()}
    running, called = [], set()

    def record(frame, event, _):
        if frame.f_code in names and event == "call":
            running.append(frame.f_code)
        elif frame.f_code in names and event == "return":  # which is also how an error leaves
            running.pop()
            if not running and "RETURN" in dis.opname[frame.f_code.co_code[frame.f_lasti]]:
                called.add(names[frame.f_code])

    sys.setprofile(record)
    try:
        for scenario in scenarios:
            scenario()
    finally:
        sys.setprofile(None)
    return functions.keys() - called


def public_functions(*prefixes):
    return {name: each for name, each in public.functions().items() if name.startswith(prefixes)}


def host_functions():
    """tenure.testing is left out, since it is the leak check itself."""
    others = public_functions(*GPU_ONLY, "tenure.testing.")
    return {name: each for name, each in public.functions().items() if name not in others}


def host_scenarios(folder, without=()):
    yield from (functools.partial(each, "cpu") for each in ANYWHERE.values())
    yield from (each for name, each in ON_THE_HOST.items() if name not in without)
    yield from (functools.partial(each, folder) for each in IN_FILES.values())


def test_every_public_function_has_a_scenario(tmp_path):
    assert not_called(host_functions(), host_scenarios(tmp_path)) == set()


def test_every_public_gpu_function_has_a_scenario(gpu, cupy):
    scenarios = (functools.partial(each, gpu) for each in ON_A_GPU.values())
    assert not_called(public_functions(*GPU_ONLY, "tenure.linalg."), scenarios) == set()


def test_missing_scenario_is_noticed(tmp_path):
    """Neither their error paths nor the functions of the same names in `tiled` hide the gap."""
    scenarios = host_scenarios(tmp_path, without=("matmul", "cholesky"))
    missing = not_called(host_functions(), scenarios)
    assert missing == {"tenure.linalg.matmul", "tenure.linalg.cholesky"}
