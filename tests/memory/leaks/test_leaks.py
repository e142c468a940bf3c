"""Every public operation, and its error path, leaves nothing behind."""

import ast
import inspect

import pytest

import tenure as tn
from support import operations
from support.operations import ANYWHERE, IN_FILES, ON_A_GPU, ON_THE_HOST
from support.witness import assert_steady

pytestmark = [pytest.mark.thorough("guard"), pytest.mark.usefixtures("unflushed")]


@pytest.mark.parametrize("name", ANYWHERE)
def test_operation_does_not_leak(name, place):
    assert_steady(lambda: ANYWHERE[name](place), place)


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_host_operation_does_not_leak(name):
    assert_steady(ON_THE_HOST[name])


@pytest.mark.parametrize("name", IN_FILES)
def test_file_operation_does_not_leak(name, tmp_path):
    assert_steady(lambda: IN_FILES[name](tmp_path), folder=tmp_path)


@pytest.mark.parametrize("name", ON_A_GPU)
def test_gpu_operation_does_not_leak(name, gpu, cupy):
    assert_steady(lambda: ON_A_GPU[name](gpu), gpu)


def test_every_public_function_has_a_scenario():
    nodes = ast.walk(ast.parse(inspect.getsource(operations)))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    owners = tn, tn.linalg, tn.cuda, tn.Array, tn.Workspace, tn.cuda.Stream
    owners += tn.tiled, tn.tiled.Job, tn.tiled.Plan, tn.vectors, tn.vectors.Vectors
    public = {
        name
        for owner in owners
        for name in getattr(owner, "__all__", dir(owner))
        if not name.startswith("_") and inspect.isroutine(getattr(owner, name))
    }
    assert len(public) > 30
    assert public - used == set()
